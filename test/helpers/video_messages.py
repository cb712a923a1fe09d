"""H.264 and H.265 packets whose frames show their own index."""

from fractions import Fraction
from functools import cache

import av
import numpy as np

FRAME_COUNT = 30
KEYFRAME_INTERVAL = 10
_MARKER_WIDTH = 4


def make_indexed_image(frame_index):
    """Return a dark blue 128x64 image with a white column whose position gives `frame_index`."""
    image = np.full((64, 128, 3), (90, 40, 10), np.uint8)
    image[:, _MARKER_WIDTH * frame_index : _MARKER_WIDTH * (frame_index + 1)] = 255
    return image


def read_frame_index(image):
    """Return the index that `image` shows, and check that it has no decoding artefacts."""
    frame_index = int(image.mean(axis=(0, 2)).argmax()) // _MARKER_WIDTH
    assert np.abs(image.astype(int) - make_indexed_image(frame_index)).mean() < 4
    return frame_index


@cache
def encode_packets(codec="h264", b_frame_count=0, extra_parameters=""):
    """Return (frame index, Annex B data) pairs in decoding order. `codec` is `h264` or `h265`."""
    library = codec.replace("h", "x")
    parameters = f"keyint={KEYFRAME_INTERVAL}:scenecut=0:bframes={b_frame_count}:b-adapt=0:repeat-headers=1:qp=10"
    if codec == "h265":
        parameters += ":log-level=none:pools=none"
    encoder = av.CodecContext.create(f"lib{library}", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 128, 64, "yuv420p", Fraction(1, 10)
    encoder.options = {f"{library}-params": parameters + extra_parameters}
    packets = []
    for frame_index in range(FRAME_COUNT):
        frame = av.VideoFrame.from_ndarray(make_indexed_image(frame_index), "bgr24").reformat(format="yuv420p")
        frame.pts = frame_index
        packets += encoder.encode(frame)
    return tuple((packet.pts, bytes(packet)) for packet in packets + encoder.encode())
