"""A disk cache of ONNX conversions, so that only a model's first start needs torch."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path

from aqua_perception import __version__
from aqua_perception.utils.files import get_cache_directory, write_atomically

_log = logging.getLogger(__name__)
_DIGEST_LENGTH = 20  # hexadecimal digits


def load_cached_onnx(model_path: Path) -> bytes:
    """Return a `.safetensors` model as serialized ONNX, converting and caching it if necessary.

    A cache entry's file name includes the digest of its content, so a corrupt entry is detected and rebuilt.
    A cache that cannot be read or written is not an error.
    """
    key = _compute_digest(__version__.encode() + model_path.read_bytes())
    with suppress(OSError):
        for entry_path in get_cache_directory().glob(f"{key}-*.onnx"):
            onnx_bytes = entry_path.read_bytes()
            if entry_path == _get_entry_path(key, onnx_bytes):
                return onnx_bytes

    from aqua_perception.models.networks.inference import convert_to_onnx

    _log.info("compiling %s for the CPU; the result is cached", model_path.stem)
    onnx_bytes = convert_to_onnx(model_path)
    try:
        with write_atomically(_get_entry_path(key, onnx_bytes)) as temporary_path:
            temporary_path.write_bytes(onnx_bytes)
    except OSError as error:
        _log.warning("cannot cache the compiled model, so the next start will compile it again: %s", error)
    return onnx_bytes


def _get_entry_path(key: str, onnx_bytes: bytes) -> Path:
    return get_cache_directory() / f"{key}-{_compute_digest(onnx_bytes)}.onnx"


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
