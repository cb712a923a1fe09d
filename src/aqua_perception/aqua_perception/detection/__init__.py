"""Object detection on the CPU or a GPU."""
