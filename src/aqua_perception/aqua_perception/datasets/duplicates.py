"""Detection of near-duplicate images: copies, mirror images and neighbouring video frames."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from aqua_perception.datasets.dataset import LabelledImage

_THUMBNAIL_SIZE = (32, 18)
_MIN_CORRELATION = 0.88
_MIN_DETAIL_NORM = 10.0  # prevents the noise of a blank image from matching other images
_BLOCK_ROW_COUNT = 256


def compute_descriptor(pixels: np.ndarray) -> np.ndarray:
    """Return a descriptor of an image that is nearly invariant to resolution, colour and exposure.

    Args:
        pixels: A (H, W, 3) uint8 BGR image.

    Returns:
        An (18, 32) float32 high-pass filtered thumbnail. Its norm is 1, or less if the image is nearly blank.
    """
    gray = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    thumbnail = cv2.resize(gray, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = thumbnail - cv2.blur(thumbnail, (3, 3))
    return detail / max(float(np.linalg.norm(detail)), _MIN_DETAIL_NORM)


def find_near_duplicates(
    images: Sequence[LabelledImage], references: Sequence[LabelledImage]
) -> dict[LabelledImage, LabelledImage]:
    """Map `images` to a near-duplicate, or a member of the same group, in `references`. Others are omitted."""
    references_by_group = {reference.group: reference for reference in references if reference.group}
    duplicates = {image: references_by_group[image.group] for image in images if image.group in references_by_group}
    for first_row, correlations in _compute_correlation_blocks(images, references):
        for row in np.flatnonzero(correlations.max(axis=1) >= _MIN_CORRELATION).tolist():
            duplicates[images[first_row + row]] = references[correlations[row].argmax()]
    return duplicates


def cluster_duplicates(images: Sequence[LabelledImage]) -> np.ndarray:
    """Return a cluster id per image. Near-duplicates and members of a group are linked, transitively."""
    image_count = len(images)
    cluster_ids = np.arange(image_count)
    first_index_by_group: dict[str, int] = {}
    for index, image in enumerate(images):
        if image.group:
            cluster_ids[index] = first_index_by_group.setdefault(image.group, index)

    for first_row, correlations in _compute_correlation_blocks(images, images):
        rows, columns = np.nonzero(correlations >= _MIN_CORRELATION)
        edges = (cluster_ids[first_row + rows], cluster_ids[columns])
        graph = coo_array((np.ones(len(rows), bool), edges), shape=(image_count, image_count))
        _, component_ids = connected_components(graph, directed=False)
        cluster_ids = component_ids[cluster_ids]
    return cluster_ids


def _compute_correlation_blocks(
    images: Sequence[LabelledImage], references: Sequence[LabelledImage]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield blocks of rows of the (images, references) correlation matrix, with the index of their first row."""
    if not references:
        return
    reference_matrix = np.array([reference.descriptor for reference in references]).reshape(len(references), -1).T
    for first_row in range(0, len(images), _BLOCK_ROW_COUNT):
        descriptors = np.array([image.descriptor for image in images[first_row : first_row + _BLOCK_ROW_COUNT]])
        correlations = descriptors.reshape(len(descriptors), -1) @ reference_matrix
        mirrored_correlations = descriptors[..., ::-1].reshape(len(descriptors), -1) @ reference_matrix
        yield first_row, np.maximum(correlations, mirrored_correlations)
