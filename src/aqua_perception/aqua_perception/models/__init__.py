"""Model files, exports and network architectures."""
