"""Synthetic pond images: composites for training, and an animated pond for the demo."""
