"""Restore, detect and count seabed animals."""

from aqua_perception.ros.launching.description import build_launch_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("underwater", overlay_input="restored")
