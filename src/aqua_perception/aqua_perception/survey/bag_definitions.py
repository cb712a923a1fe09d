"""Builds the message definitions that a bag does not store."""

_DEPENDENCY_LAYOUTS = {
    "std_msgs/Header": "builtin_interfaces/Time stamp; string frame_id",
    "builtin_interfaces/Time": "int32 sec; uint32 nanosec",
    "geometry_msgs/Vector3": "float64 x; float64 y; float64 z",
    "dvl_msgs/DVLBeam": "int64 id; float64 velocity; float64 distance; float64 rssi; float64 nsd; bool valid",
}
_DEPENDENCIES = "".join(f";{'=' * 80};MSG: {name};{layout}" for name, layout in _DEPENDENCY_LAYOUTS.items())


def build_message_definition(layout: str) -> str:
    """Return the definition, with its dependencies, of a type whose fields `layout` separates with semicolons."""
    return (layout + _DEPENDENCIES).replace("; ", ";").replace(";", "\n")
