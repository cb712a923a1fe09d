"""How many cut-outs copy-paste makes of each class, and how it pastes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from aqua_perception.training.augment import DataSource

_MAX_CUTOUTS_PER_CLASS = 340
_MIN_CUTOUTS_PER_CLASS = 8
_MAX_TOTAL_CUTOUTS = 1360  # bounds the segmentation time for many classes


@dataclass(frozen=True)
class PasteProfile:
    """The copy-paste parameters of one class, or of the distractors.

    Attributes:
        source_weights: The relative frequency with which a cut-out from each source is pasted.
        candidate_count: The number of objects to segment from each source.
        max_cutout_count: The number of clearest cut-outs to retain from each source.
        min_length: The minimum longer side of a pasted object, in pixels, unless the original is smaller.
        is_camouflaged: Whether a real object may be given the colour of its new background.
        is_faint: Whether a rendered object may be nearly hidden in haze.
    """

    source_weights: Mapping[DataSource, float]
    candidate_count: int
    max_cutout_count: int
    min_length: int = 44
    is_camouflaged: bool = False
    is_faint: bool = False


def _weigh_sources(main: float, extra: float, rendered: float) -> dict[DataSource, float]:
    return {DataSource.MAIN: main, DataSource.EXTRA: extra, DataSource.RENDERED: rendered}


DISTRACTOR_PROFILE = PasteProfile(
    {DataSource.NEGATIVE: 0.72, DataSource.MAIN: 0.14, DataSource.RENDERED: 0.14},
    candidate_count=800,
    max_cutout_count=800,
    is_faint=True,
)
_DEFAULT_PROFILE = PasteProfile(_weigh_sources(0.10, 0.14, 0), _MAX_CUTOUTS_PER_CLASS, _MAX_CUTOUTS_PER_CLASS)
# Sea cucumbers are the weakest class, and public images of them from other seas are lacking.
_SEABED_PROFILES = {
    "holothurian": PasteProfile(_weigh_sources(0.28, 0.14, 0.14), 520, 400, is_camouflaged=True, is_faint=True),
    "echinus": PasteProfile(_weigh_sources(0.08, 0.14, 0.01), 260, 260, min_length=32),
    "scallop": PasteProfile(_weigh_sources(0.05, 0.14, 0.015), 260, 150),
    "starfish": PasteProfile(_weigh_sources(0.10, 0.14, 0.015), 320, 320, is_camouflaged=True),
}


def create_paste_profiles(classes: Sequence[str], is_seabed: bool) -> list[PasteProfile]:
    """Return the profile of each class. All are equal, except those of the four seabed classes if `is_seabed`."""
    cutout_count = min(_MAX_CUTOUTS_PER_CLASS, max(_MIN_CUTOUTS_PER_CLASS, _MAX_TOTAL_CUTOUTS // len(classes)))
    default_profile = replace(_DEFAULT_PROFILE, candidate_count=cutout_count, max_cutout_count=cutout_count)
    named_profiles = _SEABED_PROFILES if is_seabed else {}
    return [named_profiles.get(name, default_profile) for name in classes]
