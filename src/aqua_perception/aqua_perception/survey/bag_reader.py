"""Reads the frames of a ROS 1 or ROS 2 bag."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from fractions import Fraction

from aqua_perception.core.clock import StreamClock
from aqua_perception.errors import AquaError
from aqua_perception.sensors.pending_frames import PendingFrame
from aqua_perception.sensors.video_messages import parse_video_packet
from aqua_perception.sensors.video_stream import VideoFrameMessage, VideoStreamDecoder
from aqua_perception.survey.bag_file import BagFile
from aqua_perception.survey.bag_localizer import BagImage, BagLocalizer
from aqua_perception.survey.bag_sensor_types import deserialize_sensor_message
from aqua_perception.survey.bag_storage.base import SerializedMessage
from aqua_perception.survey.bag_tf import TfFilter
from aqua_perception.survey.bag_topics import get_sensor_channels, select_topics
from aqua_perception.survey.bag_video import CAMERA_TYPES, deserialize_camera_message
from aqua_perception.survey.readers import FrameRecord, RecordingReader
from aqua_perception.survey.recording import Recording
from aqua_perception.survey.settings import SurveySettings

_MAX_LISTED_DECODE_ERRORS = 3
_MIN_FRAME_RATE = 1
_MAX_FRAME_RATE = 240


class BagReader(RecordingReader):
    """Reads a bag's camera topic, with each frame's view and GPS fix where the other topics provide them."""

    def __init__(self, recording: Recording, settings: SurveySettings) -> None:
        self._bag = BagFile(recording.files)
        try:
            self._topics = select_topics(self._bag, settings)
        except AquaError as error:
            self._bag.close()
            raise AquaError("; ".join((*self._bag.errors, str(error)))) from error
        self._camera_channels = self._bag.get_channels(self._topics.camera, *CAMERA_TYPES)
        self._localizer = BagLocalizer(self._topics, TfFilter(self._bag, self._topics.tf), settings.counter)
        self._video_decoder = VideoStreamDecoder()
        self._clock = StreamClock()
        self._decode_error_counts = Counter[str]()
        self._localization_error_counts = Counter[str]()
        self._image_message_count = 0

        frame_count = sum(self._bag.message_counts[channel] for channel in self._camera_channels)
        duration_ns = self._bag.end_time_ns - self._bag.start_time_ns
        super().__init__(_estimate_frame_rate(frame_count, duration_ns), frame_count)
        self._duration_seconds = duration_ns / 1e9
        self.has_continuous_times = True
        self.errors = self._bag.errors  # reading adds to them
        note = f"the camera is {self._topics.camera}"
        if self._topics.other_images:
            note += f"; not surveyed: {', '.join(self._topics.other_images)} (see --topic)"
        self.notes.append(note)
        if recording.is_split:
            self.notes.append(f"the bag is split into {len(recording.files)} files, up to {recording.files[-1].name}")
        if self._topics.other_tf:
            self.notes.append(f"not the TF of the camera's namespace, so ignored: {', '.join(self._topics.other_tf)}")

    def __iter__(self) -> Generator[FrameRecord, None, None]:
        with closing(self._bag):
            for pending_frame in self._read_localized_frames():
                try:
                    yield self._decode_frame(pending_frame)
                except AquaError as error:
                    self._decode_error_counts[str(error)] += 1
        self._report_video_statistics()
        self._report_frame_statistics()

    def measure_duration(self, max_seconds: float) -> float:
        return min(self._duration_seconds + 1 / float(self.frame_rate), max_seconds)

    def _read_localized_frames(self) -> Iterator[PendingFrame[BagImage]]:
        for serialized in self._bag.read_messages(self._camera_channels | get_sensor_channels(self._bag, self._topics)):
            if serialized.channel.topic == self._topics.camera:
                self._queue_image(serialized)
            else:
                # A message may be corrupt, or have another driver's fields. Frames that need it have no position.
                with suppress(AquaError, AttributeError, TypeError):
                    self._localizer.add_message(serialized, deserialize_sensor_message(serialized))
            yield from self._localizer.pop_ready_frames(serialized.bag_time)
        self._queue_video_frames(self._video_decoder.flush_frames())
        yield from self._localizer.pop_ready_frames(math.inf)

    def _queue_image(self, serialized: SerializedMessage) -> None:
        try:
            message = deserialize_camera_message(serialized)
            packet = parse_video_packet(message)
            if packet is None:
                self._localizer.add_image(self._image_message_count, message, serialized.bag_time)
            else:
                self._queue_video_frames(self._video_decoder.decode_packet(packet, serialized.bag_time))
        except AquaError as error:
            self._decode_error_counts[str(error)] += 1
        self._image_message_count += 1

    def _queue_video_frames(self, frames: list[VideoFrameMessage]) -> None:
        for frame in frames:
            self._localizer.add_image(frame.frame_index, frame, frame.arrival_time)

    def _decode_frame(self, pending_frame: PendingFrame[BagImage]) -> FrameRecord:
        frame_index, image = pending_frame.payload
        frame = image.get_frame()
        bag_time = pending_frame.arrival_time
        self.trailing_seconds = max(0, self._bag.end_time_ns / 1e9 - bag_time)
        stream_time = self._clock.update(pending_frame.stamp, bag_time)  # restoration needs it before counting
        if pending_frame.error:
            self._localization_error_counts[pending_frame.error.reason] += 1
        return FrameRecord(
            frame_index,
            stream_time.time,
            frame,
            is_discontinuous=stream_time.is_rewound,
            view=pending_frame.view,
            gps_fix=self._localizer.find_gps_fix(bag_time),
            bag_time=bag_time,
        )

    def _report_video_statistics(self) -> None:
        """Count the video packets that gave no frame. Those before the first keyframe are normal, and get a note."""
        decoder = self._video_decoder
        leading_count = decoder.first_frame_index or 0
        if leading_count:
            self.notes.append(f"the video starts between keyframes, so its first {leading_count} frames are skipped")
        undecoded_count = decoder.packet_count - leading_count - decoder.frame_count
        if undecoded_count:
            reason = "video packets are missing or corrupt" if decoder.frame_count else "the video has no keyframe"
            self._decode_error_counts[reason] += undecoded_count

    def _report_frame_statistics(self) -> None:
        """Add errors for missing and undecodable frames, and a note for frames without a view."""
        message_count = self._image_message_count
        listed_count = self._bag.listed_message_counts.get(self._topics.camera, self.frame_count or 0)
        if message_count < listed_count:
            self.errors.append(f"the bag holds {message_count} of the {listed_count} frames that its index lists")
        for reason, count in self._decode_error_counts.most_common(_MAX_LISTED_DECODE_ERRORS):
            self.errors.append(f"{count} frames cannot be read: {reason}")
        failure_counts = self._localization_error_counts
        if failure_counts:
            main_reason, _ = failure_counts.most_common(1)[0]
            self.notes.append(f"{failure_counts.total()} of {message_count} frames have no position: {main_reason}")


def _estimate_frame_rate(frame_count: int, duration_ns: int) -> Fraction:
    """Return the mean frame rate as a whole number of frames per second."""
    mean_rate = (frame_count - 1) * 1e9 / max(duration_ns, 1)
    return Fraction(min(max(round(mean_rate), _MIN_FRAME_RATE), _MAX_FRAME_RATE))
