"""Image and video input and output."""
