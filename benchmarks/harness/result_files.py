"""Prints a benchmark's results as Markdown, and saves them with the conditions of the run."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[2]
RESULTS_DIRECTORY = REPOSITORY_DIRECTORY / "benchmarks" / "results"

SaveOption = Annotated[
    str | None, typer.Option("--save", metavar="NAME", help="Also write the results to benchmarks/results/NAME.md.")
]

_MEASURED_PATHS = ("src", "config", "launch", "models", "benchmarks", ":!benchmarks/results")
_INFERENCE_CPU_FLAGS = ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "asimddp")


@dataclass(frozen=True)
class Table:
    """A table whose string representation is Markdown."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @classmethod
    def from_columns(cls, row_title: str, columns: Mapping[str, Mapping[str, object]]) -> "Table":
        """Build a table from columns that map the same row names to cells. `row_title` heads the row names."""
        first_column = next(iter(columns.values()))
        rows = [[name, *(column[name] for column in columns.values())] for name in first_column]
        return cls([row_title, *columns], rows)

    def __str__(self) -> str:
        lines = [f"| {' | '.join(map(str, row))} |" for row in (self.header, *self.rows)]
        lines.insert(1, "|---" * len(self.header) + "|")
        return "\n".join(lines)


class ResultWriter:
    """Prints each block of results as it is added, and saves the file when the context exits without an error.

    Args:
        title: The heading of the file.
        result_name: The file's name in `benchmarks/results`, without its suffix. `None` saves nothing.
    """

    def __init__(self, title: str, result_name: str | None) -> None:
        self._result_name = result_name
        self._blocks: list[str] = []
        self.add(f"# {title}")
        self.add(_format_run_conditions())

    def __enter__(self) -> "ResultWriter":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._result_name is not None and error_type is None:
            (RESULTS_DIRECTORY / f"{self._result_name}.md").write_text("\n".join(self._blocks), "utf-8")

    def add(self, block: str | Table) -> None:
        """Append a Markdown paragraph or a table."""
        self._blocks.append(f"{block}\n")
        print(self._blocks[-1], flush=True)


def _format_run_conditions() -> str:
    return (
        f"- Date: {date.today()}\n"
        f"- Commit: {_describe_commit()}\n"
        f"- Hardware: {_describe_hardware()}\n"
        f"- Command: `{_format_command()}`"
    )


def _describe_commit() -> str:
    commit = _get_command_output("git", "rev-parse", "--short", "HEAD") or "unknown"
    has_changes = bool(_get_command_output("git", "status", "--porcelain", "--", *_MEASURED_PATHS))
    return f"{commit}, with uncommitted changes" if has_changes else commit


def _describe_hardware() -> str:
    cpu_fields = {}
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        cpu_fields[key.strip()] = value.strip()
    cpu_name = cpu_fields.get("model name", platform.machine())
    cpu_flags = cpu_fields.get("flags", cpu_fields.get("Features", "")).split()  # x86-64, or ARM
    inference_flags = ", ".join(flag for flag in _INFERENCE_CPU_FLAGS if flag in cpu_flags)
    description = f"{len(os.sched_getaffinity(0))} cores of {cpu_name} ({inference_flags})"
    gpu_names = _get_command_output("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines()
    return "; ".join([description, *gpu_names])


def _format_command() -> str:
    """Return the command line, with each path reduced to its last component, which is the same on any machine."""
    script, *arguments = sys.argv
    portable_arguments = []
    for argument in arguments:
        option, separator, value = argument.rpartition("=")
        portable_arguments.append(option + separator + Path(value).name)
    return shlex.join(["./run", "python", f"benchmarks/{Path(script).name}", *portable_arguments])


def _get_command_output(program: str, *arguments: str) -> str:
    """Return a program's standard output, or an empty string if the program is missing or fails."""
    if shutil.which(program) is None:
        return ""
    result = subprocess.run((program, *arguments), cwd=REPOSITORY_DIRECTORY, capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else ""
