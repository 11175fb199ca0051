"""Bags and videos in, results out."""
