"""A synthetic seabed, and a simulated vehicle that surveys it."""
