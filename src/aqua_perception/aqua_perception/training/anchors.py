"""Fitting of an anchor-based head to the box sizes of a data set."""

import logging

import numpy as np
import torch

from aqua_perception.models.networks.head import AnchorHead

_log = logging.getLogger(__name__)
_MAX_SIZE_RATIO = 4  # a box matches an anchor if its width and height are within this factor
_MIN_MATCHED_FRACTION = 0.98
_MAX_SAMPLE_COUNT = 20_000
_K_MEANS_ITERATION_COUNT = 30


def fit_anchors(head: AnchorHead, box_sizes: np.ndarray) -> None:
    """Replace the anchors of `head` with k-means centres if too few boxes match one.

    Args:
        head: The head to update in place.
        box_sizes: The (N, 2) widths and heights of the training boxes, in input pixels.
    """
    sampled_sizes = np.random.default_rng(0).permutation(box_sizes)[:_MAX_SAMPLE_COUNT].clip(min=1)
    anchors = head.anchors.numpy().reshape(-1, 2)
    log_ratios = np.abs(np.log(sampled_sizes[:, None] / anchors)).max(axis=2)
    is_matched = log_ratios.min(axis=1) < np.log(_MAX_SIZE_RATIO)
    if is_matched.mean() >= _MIN_MATCHED_FRACTION:
        return
    fitted_anchors = _cluster_box_sizes(sampled_sizes, len(anchors))
    head.anchors.copy_(torch.from_numpy(fitted_anchors).view_as(head.anchors))
    _log.info("refitted the anchors to the box sizes")


def _cluster_box_sizes(box_sizes: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return the (cluster_count, 2) k-means centres under the distance 1 - IoU, by ascending area."""
    areas = box_sizes.prod(axis=1)
    quantile_indices = ((np.arange(cluster_count) + 0.5) / cluster_count * len(box_sizes)).astype(int)
    centers = box_sizes[areas.argsort()[quantile_indices]]
    for _ in range(_K_MEANS_ITERATION_COUNT):
        intersections = np.minimum(box_sizes[:, None], centers).prod(axis=2)
        ious = intersections / (areas[:, None] + centers.prod(axis=1) - intersections)
        cluster_ids = ious.argmax(axis=1)
        for cluster_id in np.unique(cluster_ids):
            centers[cluster_id] = box_sizes[cluster_ids == cluster_id].mean(axis=0)
    return centers[centers.prod(axis=1).argsort()]
