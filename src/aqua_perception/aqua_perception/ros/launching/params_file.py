"""A reader for ROS parameter files that rejects or reports the content which ROS would silently ignore."""

import difflib
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aqua_perception.errors import AquaError
from aqua_perception.ros.launching.node_config import MISSPELLING_SIMILARITY, NodeConfig, get_node_type
from aqua_perception.ros.launching.yaml_file import load_yaml_file

_PARAMETERS_KEY = "ros__parameters"
_WILDCARD_PATTERNS = {"**": "(/[^/]+)*", "*": "/[^/]+"}
_GROUP_NAMES = ("", "alerts", "ponds", "masks")  # these may be empty, as may the section itself

# YAML aliases can expand a small file into a very large structure, so the expanded values are limited too.
_MAX_VALUE_COUNT = 50_000
_MAX_NESTING_DEPTH = 20
_MAX_SECTION_COUNT = 1000
_MAX_LIST_LENGTH = 1000
_MAX_COORDINATE_COUNT = 500_000
_MAX_COORDINATE_LENGTH = 39  # characters

_Sections = dict[str, list[tuple[str, Any]]]  # the dotted names and values of each section


class ParamsFile(NamedTuple):
    """The content of a parameter file, for the nodes of one launch."""

    configs: dict[str, NodeConfig]  # by node name
    unused_sections: list[str]  # these may be intended for another launch


def read_params_file(path: Path, namespace: str, node_names: Sequence[str]) -> ParamsFile:
    """Return the parameters of each node.

    A section name is a ROS pattern such as `/**/detector`, a fully qualified name or, as in nav2, a name relative to
    the namespace. A camera's node, such as `front/counter`, also receives the sections for `counter`. If several
    sections set a parameter, the most specific one applies, whatever their order.

    Args:
        path: The YAML file.
        namespace: The absolute namespace of the launch.
        node_names: The node names relative to `namespace`.

    Raises:
        AquaError: If the file is unreadable, malformed or too large, or part of it would have no effect by mistake.
    """
    content = load_yaml_file(path)
    if not content or not isinstance(content, dict):
        raise AquaError(f"params_file '{path}' has no '{_PARAMETERS_KEY}' sections")
    try:
        sections = _split_sections(content)
        configs = {node_name: _build_config(sections, namespace, node_name) for node_name in node_names}
        unused_sections = [
            section
            for section in sections
            if not any(_applies_to_node(section, namespace, node_name) for node_name in node_names)
        ]
        for section in unused_sections:
            _validate_unused_section(section, namespace, configs)
    except AquaError as error:
        raise AquaError(f"params_file '{path}': {error}") from error
    if len(unused_sections) == len(sections):
        raise AquaError(
            f"params_file '{path}' has no section for any node in '/{namespace.strip('/')}'; "
            f"expected one such as '/**/{get_node_type(node_names[0])}:'"
        )
    return ParamsFile(configs, unused_sections)


def _split_sections(content: dict[str, Any]) -> _Sections:
    sections: _Sections = {}
    coordinate_count = 0
    for index, (keys, value) in enumerate(_iterate_leaves(content, ())):
        if index > _MAX_VALUE_COUNT or len(keys) > _MAX_NESTING_DEPTH:
            raise AquaError(f"it exceeds the limit of {_MAX_VALUE_COUNT} values or {_MAX_NESTING_DEPTH} levels")
        if _PARAMETERS_KEY not in keys[1:]:
            raise AquaError(f"'{'.'.join(keys)}' must be nested under a node name and '{_PARAMETERS_KEY}'")
        separator_index = keys.index(_PARAMETERS_KEY, 1)
        section = "/".join(key.strip("/") for key in keys[:separator_index])
        name = ".".join(keys[separator_index + 1 :])
        parameters = sections.setdefault(section, [])
        if name in _GROUP_NAMES and value in (None, {}):
            continue
        if not name:
            raise AquaError(f"'{_PARAMETERS_KEY}' of '{section}' must contain 'name: value' entries")
        if keys.count(_PARAMETERS_KEY) > 1:
            raise AquaError(f"a section is nested in the parameters of '{section}'; check the indentation")
        if isinstance(value, list):
            coordinate_count += 2 * min(len(value), _MAX_LIST_LENGTH)
            if coordinate_count > _MAX_COORDINATE_COUNT or not _is_possible_polygon(value):
                value = ["..."]  # a small placeholder that the node rejects
        parameters.append((name, value))
    if len(sections) > _MAX_SECTION_COUNT:
        raise AquaError(f"it exceeds the limit of {_MAX_SECTION_COUNT} sections")
    return sections


def _iterate_leaves(content: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(content, dict) and content and len(keys) <= _MAX_NESTING_DEPTH:
        for key, value in content.items():
            yield from _iterate_leaves(value, (*keys, str(key).strip()))
    else:
        yield keys, content


def _is_possible_polygon(values: list[Any]) -> bool:
    """Return whether a list has only short scalars or pairs of them. Polygons are the only list parameters."""
    if len(values) > _MAX_LIST_LENGTH:
        return False
    for entry in values:
        coordinates = entry if isinstance(entry, list) and len(entry) <= 2 else [entry]
        for coordinate in coordinates:
            if not isinstance(coordinate, int | float | str) or len(str(coordinate)) > _MAX_COORDINATE_LENGTH:
                return False
    return True


def _build_config(sections: _Sections, namespace: str, node_name: str) -> NodeConfig:
    specificities = {
        section: _compute_specificity(section, namespace, node_name)
        for section in sections
        if _applies_to_node(section, namespace, node_name)
    }
    config = NodeConfig()
    origins: dict[str, tuple[tuple[float, ...], Any]] = {}  # the specificity and value of each parameter so far
    for section in sorted(specificities, key=specificities.__getitem__):
        parameters = config.shared_parameters if section.endswith("*") else config.node_parameters
        for name, value in sections[section]:
            previous_specificity, previous_value = origins.get(name, (None, None))
            if previous_specificity == specificities[section] and previous_value != value:
                raise AquaError(f"'{name}' of '{node_name}' is set twice, to different values")
            origins[name] = (specificities[section], value)
            parameters[name] = value
    return config


def _compute_specificity(section: str, namespace: str, node_name: str) -> tuple[float, ...]:
    """Rank a section by whether it names the node type, whether it names the camera, and its literal tokens."""
    is_for_one_camera = not _matches_name(section, namespace, get_node_type(node_name))
    literal_count = sum(token not in _WILDCARD_PATTERNS for token in section.split("/"))
    return not section.endswith("*"), is_for_one_camera, literal_count if "*" in section else math.inf


def _validate_unused_section(section: str, namespace: str, configs: Mapping[str, NodeConfig]) -> None:
    """Reject a misspelt node or camera name, and a detector section for one of several cameras."""
    for node_name, config in configs.items():
        camera_name, _, node_type = node_name.rpartition("/")
        if camera_name and _matches_name(section, namespace, f"{camera_name}/detector") and section[-1] != "*":
            raise AquaError(f"there is a section '{section}', but the cameras share one detector")
        # A name such as `counter_rear`, beside a section for `counter`, is that of another node.
        if get_node_type(section).startswith(f"{node_type}_") and config.node_parameters:
            continue
        tokens = section.split("/")
        for index in range(max(0, len(tokens) - 2), len(tokens)):  # the camera and the node
            token = tokens[index]
            for name in difflib.get_close_matches(token.lower(), node_name.split("/"), cutoff=MISSPELLING_SIMILARITY):
                corrected_section = "/".join((*tokens[:index], name, *tokens[index + 1 :]))
                if _applies_to_node(corrected_section, namespace, node_name) and not token[-1].isdigit():
                    owner = "node" if name == node_type else "camera"
                    raise AquaError(f"there is a section for '{token}', but the {owner}'s name is '{name}'")


def _applies_to_node(section: str, namespace: str, node_name: str) -> bool:
    return _matches_name(section, namespace, node_name) or _matches_name(section, namespace, get_node_type(node_name))


def _matches_name(section: str, namespace: str, node_name: str) -> bool:
    tokens = re.sub(r"(\*\*/)+", "**/", section).split("/")  # repeated `**` would cause exponential backtracking
    pattern = "".join(_WILDCARD_PATTERNS.get(token, "/" + re.escape(token)) for token in tokens)
    qualified_name = "/" + f"{namespace}/{node_name}".strip("/")
    return section == node_name or re.fullmatch(pattern, qualified_name) is not None
