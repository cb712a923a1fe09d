"""The record, in a model file, of the images that a training run learned from and held out.

Images are identified by content, so the record stays valid when labels are edited or files are renamed.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aqua_perception.datasets.dataset import LabelledImage
from aqua_perception.errors import AquaError

_RECORD_KEY = "images"  # in `ModelInfo.training`
_CHECKSUM_BYTES = 8
_HASH_BIT_COUNT = 128
_PROJECTION_SEED = b"aqua_perception"
_MAX_HAMMING_DISTANCE = 16  # the expected distance of descriptors that correlate at 0.92
_BLOCK_ROW_COUNT = 256


@dataclass(frozen=True)
class ImageRecord:
    """The images of one training run.

    Attributes:
        train_hashes: (N, 128) bits, the perceptual hash of each training image.
        val_checksums: The checksum of each held-out file. A perceptual hash could not distinguish the held-out frames
            of a fixed camera from its training frames.
    """

    train_hashes: np.ndarray
    val_checksums: frozenset[bytes]

    def find_held_out_images(self, images: Sequence[LabelledImage]) -> set[LabelledImage]:
        """Return the `images` whose files the run held out."""
        return {image for image in images if _compute_checksum(image) in self.val_checksums}

    def find_training_images(self, images: Sequence[LabelledImage]) -> set[LabelledImage]:
        """Return the `images` that match a training image, even if they are re-encoded, resized or mirrored."""
        train_signs = _convert_to_signs(self.train_hashes).T
        descriptors = _stack_descriptors(images)
        is_match = np.zeros(len(images), bool)
        for oriented_descriptors in (descriptors, descriptors[..., ::-1]):
            signs = _convert_to_signs(_compute_hashes(oriented_descriptors))
            for first_row in range(0, len(images), _BLOCK_ROW_COUNT):
                rows = slice(first_row, first_row + _BLOCK_ROW_COUNT)
                min_distances = (_HASH_BIT_COUNT - (signs[rows] @ train_signs).max(axis=1)) / 2
                is_match[rows] |= min_distances <= _MAX_HAMMING_DISTANCE
        return {images[index] for index in np.flatnonzero(is_match).tolist()}


def build_image_record(train_images: Sequence[LabelledImage], val_images: Sequence[LabelledImage]) -> dict[str, Any]:
    """Return the entry of `ModelInfo.training` that identifies a run's images, in at most 22 characters per image."""
    train_hashes = np.packbits(_compute_hashes(_stack_descriptors(train_images))).tobytes()
    val_checksums = b"".join(_compute_checksum(image) for image in val_images)
    return {
        _RECORD_KEY: {"train": base64.b64encode(train_hashes).decode(), "val": base64.b64encode(val_checksums).decode()}
    }


def has_image_record(training: Mapping[str, Any]) -> bool:
    """Return whether the last run in `ModelInfo.training` recorded its images."""
    return _RECORD_KEY in training


def parse_image_records(training: Mapping[str, Any]) -> list[ImageRecord]:
    """Return the records in `ModelInfo.training`: of the last run, then of the models that it was fine-tuned from.

    Raises:
        AquaError: If a record is malformed.
    """
    records = []
    try:
        while training:
            if has_image_record(training):
                records.append(_parse_image_record(training[_RECORD_KEY]))
            training = training.get("start", {}).get("training", {})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise AquaError(f"the model's record of its training images is corrupt: {error!r}") from error
    return records


def _parse_image_record(fields: Mapping[str, str]) -> ImageRecord:
    train_bits = np.unpackbits(np.frombuffer(base64.b64decode(fields["train"]), np.uint8))
    if not train_bits.size:
        raise ValueError("'train' is empty")
    checksums = np.frombuffer(base64.b64decode(fields["val"]), np.uint8).reshape(-1, _CHECKSUM_BYTES)
    return ImageRecord(train_bits.reshape(-1, _HASH_BIT_COUNT), frozenset(row.tobytes() for row in checksums))


def _compute_checksum(image: LabelledImage) -> bytes:
    return hashlib.sha256(image.path.read_bytes()).digest()[:_CHECKSUM_BYTES]


def _stack_descriptors(images: Sequence[LabelledImage]) -> np.ndarray:
    return np.array([image.descriptor for image in images])


def _compute_hashes(descriptors: np.ndarray) -> np.ndarray:
    """Return the (N, 128) signs of fixed random projections (SimHash) of (N, H, W) descriptors.

    Model files store these hashes, so neither this function nor the descriptor may change.
    """
    vectors = descriptors.reshape(len(descriptors), -1)
    # NumPy's random streams may change between its versions; SHAKE's output cannot.
    random_bytes = hashlib.shake_128(_PROJECTION_SEED).digest(vectors.shape[1] * _HASH_BIT_COUNT // 8)
    projection_bits = np.unpackbits(np.frombuffer(random_bytes, np.uint8)).reshape(-1, _HASH_BIT_COUNT)
    return vectors @ _convert_to_signs(projection_bits) > 0


def _convert_to_signs(bits: np.ndarray) -> np.ndarray:
    return np.where(bits, np.float32(1), np.float32(-1))
