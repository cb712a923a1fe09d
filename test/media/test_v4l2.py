"""Keeping a capture device's format. The kernel's answer is simulated, since CI has no camera."""

import fcntl
import os
import sys

import pytest

from aqua_perception.media.v4l2 import get_capture_options

# From linux/videodev2.h, on a 64-bit machine.
VIDIOC_G_FMT = 0xC0D05604
FOURCC_SLICE = slice(16, 20)


@pytest.mark.skipif(sys.maxsize < 2**32, reason="needs a 64-bit machine")
@pytest.mark.parametrize(
    ("fourcc", "expected"), [(b"MJPG", {"input_format": "mjpeg"}), (b"H264", {"input_format": "h264"}), (b"YUYV", {})]
)
def test_compressed_format_is_kept(monkeypatch, fourcc, expected):
    def answer_request(device, request, buffer):
        assert (request, len(buffer), buffer[0]) == (VIDIOC_G_FMT, 208, 1)
        buffer[FOURCC_SLICE] = fourcc

    monkeypatch.setattr(fcntl, "ioctl", answer_request)
    assert get_capture_options(os.devnull) == expected


def test_device_that_is_missing_or_not_a_camera_has_no_options(tmp_path):
    assert get_capture_options(os.devnull) == {}
    assert get_capture_options(str(tmp_path / "video0")) == {}
