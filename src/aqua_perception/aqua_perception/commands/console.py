"""Log lines, tables and progress bars on the console. Control characters in their text are escaped."""

import logging
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import track
from rich.table import Column, Table

from aqua_perception.utils.control_characters import escape_control_characters

_Item = TypeVar("_Item")


class EscapingFormatter(logging.Formatter):
    """Formats each message as one printable line."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802 (overrides the base class)
        return escape_control_characters(super().formatMessage(record))


def print_line(*values: object) -> None:
    """Print `values` to stdout as one line. Use it instead of `print` for text that holds a file or class name."""
    print(*map(_format_value, values), flush=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table to stdout. All columns but the first are right-aligned, and no cell is parsed as markup."""
    name_column = Column(_format_value(headers[0]), overflow="fold")
    value_columns = [Column(_format_value(header), justify="right") for header in headers[1:]]
    table = Table(name_column, *value_columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*map(_format_value, row))
    Console(markup=False, emoji=False, highlight=False).print(table)


def show_progress(items: Iterable[_Item], total: int | None, title: str = "") -> Iterable[_Item]:
    """Wrap `items` in a progress bar on stderr, if that is a terminal. `total` is their count, if it is known."""
    console = Console(stderr=True)
    if not console.is_terminal:
        return items
    return track(items, escape(_format_value(title)), total, console=console, transient=True)


def _format_value(value: object) -> str:
    return escape_control_characters(str(value))
