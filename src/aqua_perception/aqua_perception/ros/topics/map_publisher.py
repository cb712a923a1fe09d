"""The topics of the counter's map."""

import itertools
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from aqua_perception_msgs.msg import Densities
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from std_msgs.msg import Header
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from aqua_perception.counting.counter import Counter
from aqua_perception.mapping.camera_view import CameraView
from aqua_perception.ros.conversions import maps
from aqua_perception.ros.topics.qos import create_transient_local_qos

MAP_INTERVAL_SECONDS = 0.2
_INTERVALS_PER_FULL_MAP = 5
_MAX_PUBLISHED_ANIMALS = 2000
_LABEL_HEIGHT_METERS = 0.15
_QUEUE_DEPTH = 5
_MESSAGE_TYPES = {
    "nearest": PoseStamped,
    "markers": MarkerArray,
    "objects": Detection3DArray,
    "map_markers": MarkerArray,
    "density": Densities,
    "coverage": OccupancyGrid,
}

_MessageBuilders = dict[str, Callable[[], Any]]  # by topic; they do not read the counter


class MapPublisher:
    """Publishes the map topics that have subscribers, independently of the frame rate.

    Args:
        node: The publishing node.
        counter: The owner of the map.
        lock: Guards `counter`. It is released before large messages are built.
    """

    def __init__(self, node: Node, counter: Counter, lock: threading.Lock) -> None:
        self._publishers = {}
        for topic, message_type in _MESSAGE_TYPES.items():
            qos = create_transient_local_qos(1) if topic == "coverage" else _QUEUE_DEPTH  # as map viewers request
            self._publishers[topic] = node.create_publisher(message_type, topic, qos)
        self._counter = counter
        self._lock = lock
        self._interval_indices = itertools.count()
        self._header = Header()
        self._view: CameraView | None = None
        self._has_new_view = False

    @property
    def has_controller(self) -> bool:
        """Whether a topic that a vehicle can steer by has a subscriber."""
        return any(self._publishers[topic].get_subscription_count() for topic in ("objects", "nearest"))

    def set_view(self, header: Header, view: CameraView) -> None:
        """Record the latest localized frame. The caller holds the lock."""
        self._header = Header(stamp=header.stamp)
        self._view = view
        self._has_new_view = True

    def publish(self, is_stale: bool) -> None:
        """Publish the topics that are due. Call this every `MAP_INTERVAL_SECONDS`."""
        topics = {topic for topic, publisher in self._publishers.items() if publisher.get_subscription_count()}
        with self._lock:
            # A saved map or the first pose may have selected another frame than the parameter's default.
            self._header = Header(stamp=self._header.stamp, frame_id=self._counter.fixed_frame.lstrip("/"))
            builders = self._prepare_view_messages(topics, is_stale)
            is_full_map_due = next(self._interval_indices) % _INTERVALS_PER_FULL_MAP == 0
            if is_full_map_due and (self._view or len(self._counter.animal_map.animals)):
                builders |= self._prepare_map_messages(topics)
            self._has_new_view = False
        for topic, build_message in builders.items():
            self._publishers[topic].publish(build_message())

    def _prepare_view_messages(self, topics: set[str], is_stale: bool) -> _MessageBuilders:
        counter = self._counter
        builders: _MessageBuilders = {}
        if "markers" in topics:
            visible_ids = [] if is_stale else counter.get_visible_tracks().get_track_ids()
            builders["markers"] = self._prepare_markers(counter.animal_map.find_animals(visible_ids))
        if "nearest" in topics and self._view and self._has_new_view:
            class_mask = counter.get_class_mask(counter.settings.is_target_class)
            nearest = counter.animal_map.get_nearest_animals(1, class_mask)
            if len(nearest):
                builders["nearest"] = partial(maps.build_goal_message, self._header, nearest, self._view.position)
        return builders

    def _prepare_map_messages(self, topics: set[str]) -> _MessageBuilders:
        animal_map = self._counter.animal_map
        classes = self._counter.classes
        builders: _MessageBuilders = {}
        if "objects" in topics:
            animals = animal_map.get_nearest_animals(_MAX_PUBLISHED_ANIMALS)
            builders["objects"] = partial(maps.build_objects_message, self._header, animals, classes)
        if "map_markers" in topics:
            builders["map_markers"] = self._prepare_markers(animal_map.get_nearest_animals(_MAX_PUBLISHED_ANIMALS))
        if "density" in topics:
            densities = maps.build_densities_message(self._header, animal_map, classes)
            builders["density"] = lambda: densities
        if "coverage" in topics and self._view:
            coverage = maps.build_coverage_message(self._header, animal_map, self._view.position, self._view.seabed_z)
            builders["coverage"] = lambda: coverage
        return builders

    def _prepare_markers(self, animals: np.ndarray) -> Callable[[], MarkerArray]:
        is_z_down = self._view is not None and self._view.position[2] < self._view.seabed_z
        label_offset = -_LABEL_HEIGHT_METERS if is_z_down else _LABEL_HEIGHT_METERS
        return partial(maps.build_markers_message, self._header, animals, self._counter.classes, label_offset)
