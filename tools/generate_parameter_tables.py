"""Regenerates the parameter tables of docs/nodes.md: `./run python tools/generate_parameter_tables.py`."""

import re
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from aqua_perception.counting.settings import AlertRule, CounterSettings
from aqua_perception.ros.nodes.detector import DetectorNodeSettings
from aqua_perception.ros.nodes.player import PlayerSettings
from aqua_perception.ros.nodes.restoration import RestorationNodeSettings
from aqua_perception.utils.settings import Settings

PAGE_PATH = Path(__file__).resolve().parent.parent / "docs" / "nodes.md"
SETTINGS_CLASSES: dict[str, type[Settings]] = {
    "restoration": RestorationNodeSettings,
    "detector": DetectorNodeSettings,
    "counter": CounterSettings,
    "alert rule": AlertRule,
    "player": PlayerSettings,
}

_TABLE_PATTERN = re.compile(r"(?P<marker><!-- generated parameter table: (?P<name>[\w ]+) -->\n)(\|.*\n)*")
_TABLE_HEADER = "| Parameter | Default | Values | Dynamic | Description |\n|---|---|---|---|---|\n"
_TYPE_NAMES = {"boolean": "boolean", "integer": "integer", "number": "float", "string": "string"}


def update_tables(page: str) -> str:
    """Return the Markdown `page` with a current table below each `generated parameter table` comment."""
    return _TABLE_PATTERN.sub(lambda match: match["marker"] + format_table(SETTINGS_CLASSES[match["name"]]), page)


def format_table(settings_class: type[Settings]) -> str:
    """Return a Markdown table with one row per field of `settings_class`."""
    schemas = settings_class.model_json_schema()["properties"]
    rows = [_format_row(name, field, schemas[name]) for name, field in settings_class.model_fields.items()]
    return _TABLE_HEADER + "".join(rows)


def _format_row(name: str, field: FieldInfo, schema: dict[str, Any]) -> str:
    default = "required" if field.is_required() else _format_literal(field.default)
    dynamic = "no" if field.frozen else "yes"
    return f"| `{name}` | {default} | {_format_values(schema)} | {dynamic} | {schema['description']} |\n"


def _format_literal(value: object) -> str:
    """Return `value` as inline code, in YAML syntax."""
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return '`""`' if value == "" else f"`{value}`"


def _format_values(schema: dict[str, Any]) -> str:
    """Describe the values that a field's JSON `schema` accepts."""
    if "ge" in schema:  # pydantic does not convert the bounds of a union to JSON Schema keywords
        return _format_range(schema["ge"], schema["le"])
    if "minimum" in schema:
        return _format_range(schema["minimum"], schema["maximum"])
    if "anyOf" in schema:
        return ", ".join(_format_values(member) for member in schema["anyOf"])
    if "enum" in schema:
        return ", ".join(_format_literal(value) for value in schema["enum"])
    if "const" in schema:
        return _format_literal(schema["const"])
    if "maxProperties" in schema:
        return f"up to {schema['maxProperties']}"
    return _TYPE_NAMES[schema["type"]]


def _format_range(minimum: float, maximum: float) -> str:
    return f"{minimum:,.10g} to {maximum:,.10g}"


if __name__ == "__main__":
    PAGE_PATH.write_text(update_tables(PAGE_PATH.read_text("utf-8")), "utf-8")
