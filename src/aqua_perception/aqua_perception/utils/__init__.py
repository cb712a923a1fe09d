"""File, concurrency, device and settings utilities."""
