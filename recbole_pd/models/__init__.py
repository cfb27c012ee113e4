"""The PD family and its baselines. Checkpoints name these classes, so their import paths are a stored format."""
