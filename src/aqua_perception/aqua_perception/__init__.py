"""Underwater image restoration, animal detection and counting. Only the `ros` package imports ROS."""

__version__ = "0.2.0"
