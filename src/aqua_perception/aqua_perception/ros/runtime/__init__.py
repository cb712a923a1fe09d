"""The base node, lifecycle, parameters and diagnostics."""
