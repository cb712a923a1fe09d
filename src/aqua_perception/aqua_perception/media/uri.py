"""Classification and redaction of source strings. Launch files import this module, so it uses no third-party one."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

_FILE_SCHEME = "file://"
_REDACTED_ADDRESS = "..."
_ADDRESS_PATTERN = re.compile(r"(?P<host>[\w.-]*|\[[\w:.%]+\])(:\d{1,5})?")
# A URL whose "//" was collapsed by `pathlib`, or whose scheme was omitted before "user:password@".
_MALFORMED_URL_PATTERN = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z\d+]+):/|(?=[^/]*:[^/]*@)")
_SCHEME_PATTERN = re.compile(r"(?<![A-Za-z\d+])(?P<scheme>[A-Za-z\d+]*)://")


def is_device_index(source: str) -> bool:
    """Return whether `source` is the index of a capture device: a number that is not an existing path."""
    return source.isdecimal() and not Path(source).exists()


def is_network_url(source: str) -> bool:
    """Return whether `source` is a URL other than a `file://` URL."""
    return "://" in source and not source.lower().startswith(_FILE_SCHEME)


def is_sdp_file(source: str) -> bool:
    """Return whether `source` is a local session description. A URL that ends in `.sdp` is not one."""
    return source.lower().endswith(".sdp") and not is_network_url(source)


def is_live_source(source: str) -> bool:
    """Return whether `source` is a capture device or a network stream, which sets its own rate and may disconnect."""
    path = Path(source)
    is_device_path = source.startswith("/dev/") and not path.is_file() and not path.is_dir()
    return is_device_path or is_device_index(source) or is_network_url(source) or is_sdp_file(source)


def parse_local_path(source: str) -> Path:
    """Return the path of a `source` that is a `file://` URL or a path, in which `~` is expanded."""
    if source.lower().startswith(_FILE_SCHEME):
        return Path(unquote(urlsplit(source).path))
    return Path(source).expanduser()


def redact_source(source: str) -> str:
    """Return `source` in a form that is safe to show: a URL's scheme, host and port, or a local path unchanged.

    Cameras and servers take secrets in the user information, the path and the query. The host is omitted too if it
    cannot be distinguished from part of a password.

    Example:
        >>> redact_source("rtsp://admin:secret@camera.local:554/live?token=secret")
        'rtsp://camera.local:554'
    """
    match = _SCHEME_PATTERN.search(source) if is_network_url(source) else _MALFORMED_URL_PATTERN.match(source)
    if match is None or source.lower().startswith(_FILE_SCHEME) or os.path.lexists(source):
        return source
    prefix = f"{match['scheme']}://" if match["scheme"] else ""
    return prefix + _extract_address(source[match.end() :])


def _extract_address(url_after_scheme: str) -> str:
    """Return the host and port, or a placeholder if they are invalid or ambiguous."""
    authority, *_ = re.split(r"[/?#]", url_after_scheme, maxsplit=1)
    address = _ADDRESS_PATTERN.fullmatch(authority.rpartition("@")[2])
    if address is None:
        return _REDACTED_ADDRESS
    # An unescaped "/", "?" or "#" in a password ends the authority early: "admin:12/34@camera" parses as port 12.
    has_later_userinfo = re.match(r"[^=]*@", url_after_scheme[len(authority) :])
    if has_later_userinfo and ":" in authority and "." not in address["host"]:
        return _REDACTED_ADDRESS
    return address[0]
