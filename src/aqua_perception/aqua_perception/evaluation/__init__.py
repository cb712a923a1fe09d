"""Measures the accuracy and speed of models, and verifies their calibrated and exported forms."""
