"""Data sets, augmentation, losses, the training loop and export."""
