"""Detect and report dead fish on a pond surface, with a fixed camera."""

from aqua_perception.ros.launching.description import build_launch_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return build_launch_description("surface", overlay_input="raw", demo_source="demo-pond", should_merge_defaults=True)
