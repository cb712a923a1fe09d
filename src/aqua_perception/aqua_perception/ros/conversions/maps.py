"""Conversion of the animal map to messages.

In every function, `animals` is an array of map records (`ANIMAL_DTYPE`), nearest first, and `classes` gives the
name of each class id. Positions are in metres, in the fixed frame that `header` names.
"""

import array
from collections.abc import Sequence

import numpy as np
from aqua_perception_msgs.msg import ClassDensity, Densities
from geometry_msgs.msg import Point, PoseStamped, Vector3
from nav_msgs.msg import OccupancyGrid
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from aqua_perception.core.drawing import get_class_color
from aqua_perception.mapping.animal_map import AnimalMap
from aqua_perception.mapping.coverage import CELL_SIZE

_MAX_LABEL_COUNT = 100
_SPHERE_DIAMETER_METERS = 0.12
_TEXT_HEIGHT_METERS = 0.1
_COVERAGE_RADIUS_TILES = 8  # about 50 m
_UNKNOWN_ANGLE_VARIANCE = np.pi**2 / 3  # of a uniform distribution over [-pi, pi]


def build_objects_message(header: Header, animals: np.ndarray, classes: Sequence[str]) -> Detection3DArray:
    """Return each animal as a cube of its size, with its position covariance and an unknown orientation."""
    covariances = np.tile(np.eye(6) * _UNKNOWN_ANGLE_VARIANCE, (len(animals), 1, 1))
    covariances[:, :3, :3] = animals["covariance"]
    records = animals[["id", "class_id", "size", "score"]].tolist()
    points = _build_points(animals)
    message = Detection3DArray(header=header)
    for (animal_id, class_id, size, score), point, covariance in zip(records, points, covariances, strict=True):
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = classes[class_id]
        result.hypothesis.score = score
        result.pose.pose.position = point
        result.pose.covariance = covariance.ravel()
        detection = Detection3D(header=header, id=str(animal_id))
        detection.bbox.center.position = point
        detection.bbox.size = _build_uniform_scale(size)
        detection.results.append(result)
        message.detections.append(detection)
    return message


def build_markers_message(
    header: Header, animals: np.ndarray, classes: Sequence[str], label_z_offset: float
) -> MarkerArray:
    """Return markers that replace all earlier ones: a sphere for each animal and a label for the nearest 100.

    A label is displaced from its animal by `label_z_offset` metres along z.
    """
    points = _build_points(animals)
    class_colors = [_build_class_color(class_name) for class_name in classes]
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    if points:
        spheres = Marker(
            header=header,
            ns="animals",
            type=Marker.SPHERE_LIST,
            scale=_build_uniform_scale(_SPHERE_DIAMETER_METERS),
            points=points,
            colors=[class_colors[class_id] for class_id in animals["class_id"].tolist()],
            color=ColorRGBA(a=1.0),
        )
        markers.append(spheres)
    for index, (animal_id, class_id) in enumerate(animals[["id", "class_id"]][:_MAX_LABEL_COUNT].tolist()):
        label = Marker(
            header=header,
            ns="labels",
            id=index,
            type=Marker.TEXT_VIEW_FACING,
            scale=_build_uniform_scale(_TEXT_HEIGHT_METERS),
            text=f"{classes[class_id]} {animal_id}",
            color=class_colors[class_id],
        )
        point = points[index]
        label.pose.position = Point(x=point.x, y=point.y, z=point.z + label_z_offset)
        markers.append(label)
    return MarkerArray(markers=markers)


def build_goal_message(header: Header, animals: np.ndarray, camera_position: np.ndarray) -> PoseStamped:
    """Return the first animal's position, with the yaw of the direction from `camera_position` (3,) to it."""
    offset_x, offset_y, _ = animals["position"][0] - camera_position
    yaw = np.arctan2(offset_y, offset_x)
    goal = PoseStamped(header=header)
    goal.pose.position = _build_points(animals)[0]
    goal.pose.orientation.z = float(np.sin(yaw / 2))
    goal.pose.orientation.w = float(np.cos(yaw / 2))
    return goal


def build_densities_message(header: Header, animal_map: AnimalMap, classes: Sequence[str]) -> Densities:
    """Return the animals per square metre of each class. The densities are NaN while no area is covered."""
    area = animal_map.coverage.area
    totals = np.pad(animal_map.class_totals, (0, len(classes))).tolist()  # the map has no total for a class it lacks
    densities = [
        ClassDensity(class_id=class_name, count=total, per_square_metre=total / area if area else np.nan)
        for class_name, total in zip(classes, totals, strict=False)
    ]
    return Densities(header=header, area=area, classes=densities)


def build_coverage_message(
    header: Header, animal_map: AnimalMap, camera_position: np.ndarray, seabed_z: float
) -> OccupancyGrid:
    """Return a grid at height `seabed_z` around `camera_position` (3,): 0 if covered, and -1 (unknown) otherwise."""
    is_covered, (origin_x, origin_y) = animal_map.coverage.get_local_grid(camera_position, _COVERAGE_RADIUS_TILES)
    occupancy = is_covered.view(np.int8) - 1
    grid = OccupancyGrid(header=header, data=array.array("b", occupancy.tobytes()))
    grid.info.resolution = CELL_SIZE
    grid.info.height, grid.info.width = occupancy.shape
    grid.info.origin.position = Point(x=float(origin_x), y=float(origin_y), z=float(seabed_z))
    return grid


def _build_points(animals: np.ndarray) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in animals["position"].tolist()]


def _build_uniform_scale(length: float) -> Vector3:
    return Vector3(x=length, y=length, z=length)


def _build_class_color(class_name: str) -> ColorRGBA:
    blue, green, red = get_class_color(class_name)
    return ColorRGBA(r=red / 255, g=green / 255, b=blue / 255, a=1.0)
