"""The launch description. It does not import NumPy, so any Python interpreter with ROS can load it."""
