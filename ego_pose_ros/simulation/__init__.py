"""Clothed bodies moving through furnished rooms, as a helmet sees them."""
