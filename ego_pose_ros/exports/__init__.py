"""Tracked frames as files for other programs."""
