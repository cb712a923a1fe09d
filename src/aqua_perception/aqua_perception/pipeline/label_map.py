"""A detector's class list, as announced on `label_info`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from aqua_perception.core.detections import Detections
from aqua_perception.counting.settings import CounterSettings
from aqua_perception.errors import AquaError

# The bundled parameter files have rules for these classes. Those rules are simply unused with a model for others.
_BUNDLED_RULES = {"sea_cucumber": "holothurian", "urchin_barren": "echinus", "dead_fish": "dead_fish"}


class LabelMap:
    """Translates numeric class ids to names, and checks the class names in the counter's parameters.

    Args:
        names_by_id: The name of each class, by its numeric id as text.
    """

    def __init__(self, names_by_id: Mapping[str, str]) -> None:
        self.class_names = list(names_by_id.values())
        self._names_by_id = {key: name for key, name in names_by_id.items() if key not in self.class_names}

    def rename_classes(self, detections: Detections) -> Detections:
        """Return `detections` with names in place of numeric class ids. Classes with one name are merged."""
        if self._names_by_id.keys().isdisjoint(detections.classes):
            return detections
        names = [self._names_by_id.get(name, name) for name in detections.classes]
        classes = tuple(dict.fromkeys(names))
        new_class_ids = np.array([classes.index(name) for name in names])
        return replace(detections, class_ids=new_class_ids[detections.class_ids], classes=classes)

    def validate_target_classes(self, settings: CounterSettings) -> None:
        """Raise `AquaError` if `wanted` names a class that the detector does not have."""
        unknown_names = settings.target_classes - {name.casefold() for name in self.class_names}
        if unknown_names and self.class_names:
            raise AquaError(f"parameter 'wanted' names '{min(unknown_names)}', but {self._describe_classes()}")

    def describe_unmatched_rules(self, settings: CounterSettings, include_bundled: bool) -> list[str]:
        """Return a message for each alert rule that matches none of the detector's classes."""
        return [
            f"alert '{name}' has class_id '{rule.class_id}', but {self._describe_classes()}"
            for name, rule in settings.alerts.items()
            if self.class_names
            and not any(rule.matches_class(class_name) for class_name in self.class_names)
            and (include_bundled or _BUNDLED_RULES.get(name) != rule.class_id)
        ]

    def _describe_classes(self) -> str:
        return f"the detector's classes are {', '.join(self.class_names)}"
