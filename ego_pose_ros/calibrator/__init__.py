"""Makes a calibration from pictures of a board, and mends one from an ordinary recording."""
