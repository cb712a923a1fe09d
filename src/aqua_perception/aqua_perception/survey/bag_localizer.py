"""Finds the camera view and GPS fix of a bag's frames from its sensor messages."""

import math
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import NamedTuple

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.sensors.headers import Message, get_stamp_seconds, is_rectified_topic
from aqua_perception.sensors.images import LazyFrame
from aqua_perception.sensors.localizer import Localizer
from aqua_perception.sensors.odometry import decode_odometry
from aqua_perception.sensors.pending_frames import PendingFrame, PendingFrameQueue
from aqua_perception.survey.bag_storage.base import SerializedMessage
from aqua_perception.survey.bag_tf import TfFilter, is_static_topic
from aqua_perception.survey.bag_topics import BagTopics
from aqua_perception.survey.readers import GpsFix

_MAX_FIX_AGE_SECONDS = 10.0
_FIX_BUFFER_LENGTH = 100


class BagImage(NamedTuple):
    """An image message of the camera topic, not yet decoded."""

    frame_index: int
    image: LazyFrame


class BagLocalizer:
    """Buffers the recent sensor messages of a bag, and delays each image until those around it have been read."""

    def __init__(self, topics: BagTopics, tf_filter: TfFilter, settings: CounterSettings) -> None:
        if is_rectified_topic(topics.camera) and "rectified" not in settings.model_fields_set:
            settings = settings.model_copy(update={"rectified": True})
        self._settings = settings
        self._tf_filter = tf_filter
        self._bit_depth_converter = BitDepthConverter()
        self._topics = topics
        altitude_topic = topics.altitude or "any single topic (see --altitude-topic)"
        odometry_topic = topics.odometry or "any single topic (see --odometry-topic)"
        self._localizer = Localizer(topics.camera_info, altitude_topic, odometry_topic, settings)
        self._timed_fixes: deque[tuple[float, GpsFix]] = deque(maxlen=_FIX_BUFFER_LENGTH)
        self._queue = PendingFrameQueue[BagImage](self._localizer, wait_for_all_sensors=True)

    def add_message(self, serialized: SerializedMessage, message: Message) -> None:
        """Buffer a `message` of one of the sensor channels, read from `serialized`."""
        topic = serialized.channel.topic
        match serialized.channel.type_name:
            case _ if topic == self._topics.altitude:
                self._localizer.altimeter.add_message(message)
            case _ if topic == self._topics.odometry:
                sample = decode_odometry(message, self._settings.odometry_axes)
                self._localizer.poses.add_odometry(sample, serialized.bag_time)
            case "CameraInfo":
                fields = {name.lower(): value for name, value in vars(message).items()}  # ROS 1 has D, K, R and P
                self._localizer.calibration_source.add_message(SimpleNamespace(**fields))
            case "Image":
                self._localizer.add_depth_image(message)
            case "NavSatFix":
                if _is_valid_fix(message):
                    self._timed_fixes.append((serialized.bag_time, GpsFix(message.longitude, message.latitude)))
            case _:
                transforms = self._tf_filter.filter_transforms(topic, message.transforms)
                self._localizer.tf_buffer.add_message(SimpleNamespace(transforms=transforms), is_static_topic(topic))

    def add_image(self, frame_index: int, message: Message, bag_time: float) -> None:
        """Queue an image message that was recorded at `bag_time` seconds."""
        image = LazyFrame(message, self._bit_depth_converter)
        stamp = get_stamp_seconds(message.header)
        payload = BagImage(frame_index, image)
        self._queue.add_frame(PendingFrame(payload, message.header.frame_id, stamp, bag_time, image.read_size()))

    def pop_ready_frames(self, bag_time: float) -> Iterator[PendingFrame[BagImage]]:
        """Yield the images whose sensor messages have been read by `bag_time` seconds."""
        return self._queue.pop_ready_frames(bag_time, self._settings)

    def find_gps_fix(self, bag_time: float) -> GpsFix | None:
        """Return the fix that was recorded nearest to `bag_time`, if it is within `_MAX_FIX_AGE_SECONDS`."""
        fixes_by_age = ((abs(fix_time - bag_time), fix) for fix_time, fix in self._timed_fixes)
        age_seconds, nearest_fix = min(fixes_by_age, default=(math.inf, None))
        return nearest_fix if age_seconds <= _MAX_FIX_AGE_SECONDS else None


def _is_valid_fix(message: Message) -> bool:
    has_fix = message.status.status >= 0  # STATUS_NO_FIX is -1
    is_unset = message.longitude == 0 and message.latitude == 0
    return has_fix and not is_unset and abs(message.longitude) <= 180 and abs(message.latitude) <= 90
