"""Conversion of decoded video frames to images as a player shows them."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from aqua_perception.core.bit_depth import BitDepthConverter
from aqua_perception.core.image_ops import validate_image_size

TimedFrame = tuple[float, av.VideoFrame]

_MAX_PIXEL_ELONGATION = 4  # a more extreme pixel aspect ratio is a corrupt header
_MIN_PIXEL_ELONGATION = 1.005  # a smaller one compensates for a size that was rounded to even numbers
# Formats in which cameras store 10- to 14-bit samples without declaring their depth.
_16_BIT_FORMAT_PREFIXES = ("gray16", "rgb48", "bgr48", "gbrp16")


class FrameConverter:
    """Converts the frames of one stream to upright BGR uint8 images with square pixels.

    Args:
        pixel_aspect_ratio: The width of a stored pixel divided by its height, or 0 if it is unknown.
    """

    def __init__(self, pixel_aspect_ratio: float) -> None:
        elongation = max(pixel_aspect_ratio, 1 / pixel_aspect_ratio) if pixel_aspect_ratio > 0 else 1
        should_scale = _MIN_PIXEL_ELONGATION <= elongation <= _MAX_PIXEL_ELONGATION
        self._width_scale = pixel_aspect_ratio if should_scale else None
        self._reformatter = VideoReformatter()
        self._bit_depth_converter = BitDepthConverter()

    def convert_to_image(self, frame: av.VideoFrame) -> np.ndarray:
        """Return the image (H, W, 3) of `frame`. Raises `AquaError` if it is too large."""
        width = frame.width
        if self._width_scale:
            width = 2 * max(1, round(width * self._width_scale / 2))  # encoders subsample chroma only at even sizes
        validate_image_size(width, frame.height)
        if frame.format.name.startswith(_16_BIT_FORMAT_PREFIXES):
            samples = self._reformatter.reformat(frame, width, frame.height, "rgb48le").to_ndarray()
            image = cv2.cvtColor(self._bit_depth_converter.convert_to_uint8(samples), cv2.COLOR_RGB2BGR)
        else:
            image = self._reformatter.reformat(frame, width, frame.height, "bgr24").to_ndarray()
        return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


def deinterlace_frames(timed_frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    """Yield one progressive frame for each frame. From the first interlaced frame on, the output is one frame late."""
    deinterlacer = None
    for time, frame in timed_frames:
        if deinterlacer and not deinterlacer.is_compatible(frame):
            yield from deinterlacer.flush_frames()
            deinterlacer = None
        if deinterlacer is None and frame.interlaced_frame:
            deinterlacer = _Deinterlacer(frame)
        if deinterlacer:
            yield from deinterlacer.filter_frame(time, frame)
        else:
            yield time, frame
    if deinterlacer:
        yield from deinterlacer.flush_frames()


class _Deinterlacer:
    """FFmpeg's `bwdif` filter, for frames of the size and pixel format of `template`."""

    def __init__(self, template: av.VideoFrame) -> None:
        self._layout = _get_layout(template)
        self._pending_times: deque[float] = deque()
        self._graph = Graph()
        source = self._graph.add_buffer(
            width=template.width, height=template.height, format=template.format, time_base=Fraction(1)
        )
        bwdif = self._graph.add("bwdif", "mode=send_frame:deint=interlaced")
        self._graph.link_nodes(source, bwdif, self._graph.add("buffersink")).configure()

    def is_compatible(self, frame: av.VideoFrame) -> bool:
        return _get_layout(frame) == self._layout

    def filter_frame(self, time: float, frame: av.VideoFrame) -> Iterator[TimedFrame]:
        self._pending_times.append(time)
        self._graph.vpush(frame)
        return self._pull_frames()

    def flush_frames(self) -> Iterator[TimedFrame]:
        self._graph.vpush(None)
        return self._pull_frames()

    def _pull_frames(self) -> Iterator[TimedFrame]:
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                frame = self._graph.vpull()
                yield self._pending_times.popleft(), frame


def _get_layout(frame: av.VideoFrame) -> tuple[int, int, str]:
    return frame.width, frame.height, frame.format.name
