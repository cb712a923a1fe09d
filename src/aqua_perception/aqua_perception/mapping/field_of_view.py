"""The set of directions that a camera sees."""

import cv2
import numpy as np

_MASK_SIDE = 1024  # pixels
_FRACTIONAL_BITS = 8


class FieldOfView:
    """A mask in stereographic projection, which keeps its resolution up to 90 degrees from the optical axis.

    Args:
        border_rays: The rays (N, 3) along the image's border, in order, in the optical frame.
    """

    def __init__(self, border_rays: np.ndarray) -> None:
        outline = border_rays[:, :2] / (np.linalg.norm(border_rays, axis=1) + border_rays[:, 2])[:, None]
        origin = outline.min(0)
        scale = (_MASK_SIDE - 1) / np.ptp(outline, axis=0).clip(min=1e-9)
        vertices = ((outline - origin) * scale * 2**_FRACTIONAL_BITS).round().astype(np.int32)
        self._origin = origin.astype(np.float32).reshape(2, 1, 1)
        self._scale = scale.astype(np.float32).reshape(2, 1, 1)
        self._mask = np.zeros((_MASK_SIDE, _MASK_SIDE), np.uint8)
        cv2.fillPoly(self._mask, [vertices], (1,), shift=_FRACTIONAL_BITS)

    def contains_rays(self, rays: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return a bool mask (H, W) of the float32 `rays` (3, H, W) that are in view. `rays` is overwritten.

        Args:
            rays: Vectors in the optical frame.
            lengths: Their norms (H, W).
        """
        is_ahead = rays[2] > 0
        denominators = rays[2].clip(min=0)
        denominators += lengths
        coordinates = rays[:2]  # in place, since allocating large grids takes longer than the arithmetic
        coordinates /= denominators
        coordinates -= self._origin
        coordinates *= self._scale
        columns, rows = coordinates
        return (cv2.remap(self._mask, columns, rows, cv2.INTER_NEAREST) > 0) & is_ahead
