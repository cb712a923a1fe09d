"""All code that imports ROS."""
