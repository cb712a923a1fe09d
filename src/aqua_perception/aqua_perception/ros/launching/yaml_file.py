"""Loads a parameter file's YAML, without the readings that would silently change what its author wrote."""

import re
from pathlib import Path
from typing import Any

import yaml

from aqua_perception.errors import AquaError

_MAX_FILE_BYTES = 1 << 20
_STRING_TAG = "tag:yaml.org,2002:str"
_MERGE_TAG = "tag:yaml.org,2002:merge"
# Only the name may be quoted in a message, since the value may be a URL with a password.
_UNSEPARATED_ENTRY = re.compile(r"([\w./*-]+)\s*[:=]")


class _StrictLoader(yaml.SafeLoader):
    """Reads keys as text, so that `No` and `01` stay names, and integers with leading zeros as decimal."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag == _MERGE_TAG:
                continue
            if value.value == "":  # as in {confidence:0.9}
                _reject_unseparated_entry(key)
            if key.value in seen_keys:
                raise yaml.MarkedYAMLError(problem=f"duplicate key '{key.value}'", problem_mark=key.start_mark)
            seen_keys.add(key.value)
            key.tag = _STRING_TAG
            if isinstance(value, yaml.ScalarNode) and not value.style:
                _validate_plain_value(key, value)
        return super().construct_mapping(node, deep)

    def construct_decimal_int(self, node: yaml.ScalarNode) -> int:
        """Return an integer. YAML 1.1 would read `040` as octal."""
        return int(node.value) if node.value.lstrip("+-").isdecimal() else self.construct_yaml_int(node)


_StrictLoader.add_constructor("tag:yaml.org,2002:int", _StrictLoader.construct_decimal_int)


def load_yaml_file(path: Path) -> Any:
    """Return the content of a parameter file.

    Raises:
        AquaError: If the file is unreadable, too large or malformed.
    """
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise AquaError(f"params_file '{path}' is larger than the limit of {_MAX_FILE_BYTES >> 20} MiB")
        return yaml.load(content, _StrictLoader)
    except OSError as error:
        raise AquaError(f"cannot read params_file '{path}': {error.strerror}") from error
    except yaml.reader.ReaderError as error:
        raise AquaError(f"params_file '{path}' is not UTF-8 text: {error.reason} at offset {error.position}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else str(error).partition("\n")[0]
        raise AquaError(f"params_file '{path}' is not valid YAML: {cause}") from error


def _validate_plain_value(key: yaml.ScalarNode, value: yaml.ScalarNode) -> None:
    """Reject unquoted text that was meant as further entries, and which YAML would join into one string."""
    is_below_key = value.start_mark.line > key.end_mark.line
    if is_below_key or key.value == "ros__parameters":
        _reject_unseparated_entry(value)
    if value.end_mark.line > value.start_mark.line:
        problem = f"the value of '{key.value}' continues on the next line; check the indentation, or quote it"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=value.start_mark)


def _reject_unseparated_entry(node: yaml.ScalarNode) -> None:
    match = _UNSEPARATED_ENTRY.match(node.value)
    if match and not node.value.startswith("//", match.end()):  # a URL is a value
        problem = f"'{match[1]}' must be followed by a colon and a space"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
