"""Opening of video files, capture devices and network streams with FFmpeg."""

import time
from contextlib import suppress
from pathlib import Path

import av

from aqua_perception.errors import AquaError
from aqua_perception.media.uri import is_live_source, is_network_url, is_sdp_file, redact_source
from aqua_perception.media.v4l2 import get_capture_options

_OPEN_TIMEOUT_SECONDS = 10
_READ_TIMEOUT_SECONDS = 5
_LIVE_OPTIONS = {"analyzeduration": "1000000", "buffer_size": "4194304"}  # microseconds and bytes
_SDP_FILE_OPTIONS = {"protocol_whitelist": "file,rtp,udp"}


def open_container(source: str) -> av.container.InputContainer:
    """Open a file path, a V4L2 device path, a stream URL or the path of an SDP file.

    Raises:
        AquaError: If `source` cannot be opened. The message contains no secret of a URL.
    """
    try:
        if is_network_url(source):
            return _open_url(source)
        # FFmpeg would parse a relative path such as "12:30.mp4" as a protocol and an address.
        location = str(Path(source).absolute())
        if is_sdp_file(source):
            return _open_live_source(location, _SDP_FILE_OPTIONS)
        if is_live_source(source):
            return _open_live_source(location, get_capture_options(location), "v4l2")
        return av.open(location)
    except av.FFmpegError as error:
        raise AquaError(f"cannot open '{redact_source(source)}' as a video: {format_ffmpeg_error(error)}") from None


def format_ffmpeg_error(error: av.FFmpegError) -> str:
    """Return the reason for `error` without its file name and log line, which may contain a URL's secrets."""
    return "the operation timed out" if isinstance(error, av.ExitError) else str(error.strerror)


def _open_url(url: str) -> av.container.InputContainer:
    """Open a stream. RTSP tries TCP first, because a firewall or NAT drops UDP packets without any error."""
    scheme, _, remainder = url.partition("://")
    scheme = scheme.lower()  # FFmpeg's protocol names are case-sensitive
    url = f"{scheme}://{remainder}"
    if scheme != "rtsp":
        return _open_live_source(url, {})
    with suppress(av.FFmpegError):
        deadline = time.monotonic() + _OPEN_TIMEOUT_SECONDS
        container = _open_live_source(url, {"rtsp_transport": "tcp"})
        if time.monotonic() < deadline:  # PyAV raises no error if the timeout expires before the first packet
            return container
        container.close()
    return _open_live_source(url, {})


def _open_live_source(
    location: str, options: dict[str, str], format_name: str | None = None
) -> av.container.InputContainer:
    timeouts = (_OPEN_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS)
    return av.open(location, format=format_name, options=_LIVE_OPTIONS | options, timeout=timeouts)
