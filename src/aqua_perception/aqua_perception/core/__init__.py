"""The value types that all stages share, and operations on them."""
