"""The torch modules: a detector and a lifter."""
