"""Sensor message decoding and TF, without ROS."""
