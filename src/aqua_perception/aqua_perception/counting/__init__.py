"""Trackers, counts, alert rules and the camera monitor."""
