"""The ROS nodes. They connect topics and parameters to classes that do not import ROS."""
