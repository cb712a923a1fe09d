"""The counter's state, map, alert log and webhook."""
