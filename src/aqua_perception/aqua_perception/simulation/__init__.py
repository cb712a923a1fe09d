"""Synthetic seabed and pond scenes."""
