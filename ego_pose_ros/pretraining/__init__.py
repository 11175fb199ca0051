"""Training from scratch on a GPU, which renders every example afresh."""
