"""Offline surveys: count the animals in videos, bags and image directories, and write a report."""
