"""Projection of detections onto the seabed, the animal map and its coverage."""
