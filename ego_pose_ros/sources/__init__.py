"""Turns public motion, bodies, garments and textures into the simulator's assets folder."""
