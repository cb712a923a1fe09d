"""A TF buffer without ROS, since a survey cannot depend on tf2."""

import bisect
import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from aqua_perception.sensors.headers import Message, get_stamp_seconds
from aqua_perception.sensors.localization_error import LocalizationError, TransformPendingError

_HISTORY_SECONDS = 10.0
_MAX_LATENCY_SECONDS = 1.0
_MAX_FRAMES = 1000
_MAX_SAMPLES = 5000  # per frame
_MAX_TRANSLATION = 1e8  # metres


class _Link(NamedTuple):
    parent: str
    samples: list[tuple[float, ...]]  # stamp, translation xyz and quaternion xyzw, sorted by stamp
    is_static: bool


class TfBuffer:
    """Stores the recent transforms from each frame to its parent. Not thread-safe."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child frame

    def add_message(self, message: Message, is_static: bool = False) -> None:
        """Store a `TFMessage`. Transforms that are not finite, or whose quaternion is zero, are ignored."""
        for stamped in message.transforms:
            translation = stamped.transform.translation
            rotation = stamped.transform.rotation
            values = (translation.x, translation.y, translation.z, rotation.x, rotation.y, rotation.z, rotation.w)
            stamp = get_stamp_seconds(stamped.header)
            self.add_transform(stamped.header.frame_id, stamped.child_frame_id, stamp, values, is_static)

    def add_transform(
        self, parent: str, child: str, stamp: float, values: tuple[float, ...], is_static: bool = False
    ) -> bool:
        """Store the `values` translation xyz and quaternion xyzw if they are valid, and return whether they are."""
        is_valid = math.hypot(*values) < _MAX_TRANSLATION and math.hypot(*values[3:]) > 1e-6
        if is_valid:
            self._add_sample(child.lstrip("/"), parent.lstrip("/"), (stamp, *values), is_static)
        return is_valid

    def are_connected(self, first_frame: str, second_frame: str) -> bool:
        """Return whether the frames are in one tree, at any time."""
        first_chain = self._get_ancestors(first_frame.lstrip("/"))
        return not set(first_chain).isdisjoint(self._get_ancestors(second_frame.lstrip("/")))

    def lookup_transform(self, source_frame: str, target_frame: str, stamp: float, reason: str = "") -> np.ndarray:
        """Return the transform (4, 4) from `source_frame` to `target_frame` at `stamp`, or the latest if that is 0.

        `reason` replaces the start of an error's message.

        Raises:
            TransformPendingError: If the transform is expected to arrive soon.
            LocalizationError: If the frames are not connected at `stamp`.
        """
        reason = reason or f"no TF from '{source_frame[:80]}' to '{target_frame}'"
        source_chain = self._get_ancestors(source_frame.lstrip("/"))
        target_chain = self._get_ancestors(target_frame.lstrip("/"))
        common_frame = next((frame for frame in source_chain if frame in target_chain), None)
        if common_frame is None:
            raise LocalizationError(reason)
        source_pose = self._compose_links(source_chain[: source_chain.index(common_frame)], stamp, reason)
        target_pose = self._compose_links(target_chain[: target_chain.index(common_frame)], stamp, reason)
        return np.linalg.solve(target_pose, source_pose)

    def _add_sample(self, child: str, parent: str, sample: tuple[float, ...], is_static: bool) -> None:
        stamp = sample[0]
        link = self._links.get(child)
        if link is None and len(self._links) >= _MAX_FRAMES:
            return
        has_jumped_back = link is not None and stamp < link.samples[-1][0] - _MAX_LATENCY_SECONDS
        if link is None or is_static or link.is_static or link.parent != parent or has_jumped_back:
            link = self._links[child] = _Link(parent, [], is_static)
        samples = link.samples
        bisect.insort(samples, sample)
        while len(samples) > _MAX_SAMPLES or (len(samples) > 2 and samples[1][0] < stamp - _HISTORY_SECONDS):
            del samples[0]

    def _get_ancestors(self, frame: str) -> list[str]:
        """Return `frame` and its ancestors, up to the root or the first cycle."""
        chain = [frame]
        while (link := self._links.get(chain[-1])) and link.parent not in chain:
            chain.append(link.parent)
        return chain

    def _compose_links(self, frames: list[str], stamp: float, reason: str) -> np.ndarray:
        pose = np.eye(4)
        for frame in frames:
            pose = _interpolate_link(self._links[frame], stamp, reason) @ pose
        return pose


def _interpolate_link(link: _Link, stamp: float, reason: str) -> np.ndarray:
    samples = link.samples
    earliest_stamp = samples[0][0]
    latest_stamp = samples[-1][0]
    if link.is_static or not stamp:
        stamp = latest_stamp
    if stamp > latest_stamp:
        error_class = TransformPendingError if stamp - latest_stamp < _MAX_LATENCY_SECONDS else LocalizationError
        raise error_class(f"{reason} at the frame's stamp", f"the latest is {stamp - latest_stamp:.2f} s before it")
    if stamp < earliest_stamp:
        detail = f"the earliest is {earliest_stamp - stamp:.2f} s after it"
        raise LocalizationError(f"{reason} at the frame's stamp", detail)

    # Quaternions are interpolated linearly: SciPy's Slerp takes over ten times as long, for each link of each frame.
    index = bisect.bisect_left(samples, (stamp,))
    before = np.array(samples[max(index - 1, 0)])
    after = np.array(samples[index])
    if before[4:] @ after[4:] < 0:  # take the shorter arc
        after[4:] *= -1
    values = after + (before - after) * (after[0] - stamp) / max(after[0] - before[0], 1e-9)
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(values[4:]).as_matrix()
    pose[:3, 3] = values[1:4]
    return pose
