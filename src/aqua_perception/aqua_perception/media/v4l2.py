"""Queries the current format of a V4L2 capture device."""

import os
import struct

# struct v4l2_format: the buffer type, then a 200-byte union that has pointer alignment.
# For a capture buffer, the union starts with the width, the height and the FourCC.
_FORMAT_STRUCT = struct.Struct("@I0PII4s188x")
_VIDIOC_G_FMT = 0xC000_5604 | _FORMAT_STRUCT.size << 16  # _IOWR('V', 4, struct v4l2_format)
_BUFFER_TYPE_VIDEO_CAPTURE = 1
_CODECS_BY_FOURCC = {b"MJPG": "mjpeg", b"JPEG": "mjpeg", b"H264": "h264"}


def get_capture_options(device_path: str) -> dict[str, str]:
    """Return FFmpeg options that keep the device's compressed format, or none if it has no such format.

    FFmpeg keeps the resolution, but prefers raw formats, which limit a USB 2 camera to a few frames per second.
    """
    import fcntl  # not available on Windows

    format_bytes = bytearray(_FORMAT_STRUCT.pack(_BUFFER_TYPE_VIDEO_CAPTURE, 0, 0, b""))
    try:
        with os.fdopen(os.open(device_path, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as device:
            fcntl.ioctl(device, _VIDIOC_G_FMT, format_bytes)
    except OSError:  # FFmpeg reports the cause when it opens the device
        return {}
    *_, fourcc = _FORMAT_STRUCT.unpack(format_bytes)
    return {"input_format": _CODECS_BY_FOURCC[fourcc]} if fourcc in _CODECS_BY_FOURCC else {}
