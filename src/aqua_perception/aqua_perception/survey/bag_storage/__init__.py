"""Readers for the files of a bag: ROS 1, MCAP and SQLite, intact or truncated."""
