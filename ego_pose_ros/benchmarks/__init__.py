"""Measures speed and memory on this computer, beside reference methods."""
