"""Copies `benchmarks/results/` into docs/benchmarks.md: `./run python tools/generate_benchmark_tables.py`."""

import re
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
PAGE_PATH = REPOSITORY_ROOT / "docs" / "benchmarks.md"
RESULTS_DIRECTORY = REPOSITORY_ROOT / "benchmarks" / "results"

_SECTION_PATTERN = re.compile(r"(?P<start><!-- result: (?P<name>\w+) -->\n).*?(?P<end><!-- end -->)", re.DOTALL)


def update_results(page: str) -> str:
    """Return the Markdown `page` with the current result file between each `result: NAME` comment and its `end`."""
    return _SECTION_PATTERN.sub(lambda match: match["start"] + format_result(match["name"]) + match["end"], page)


def format_result(name: str) -> str:
    """Return a result file without its title, and with the conditions of the run in one paragraph at the end."""
    text = (RESULTS_DIRECTORY / f"{name}.md").read_text("utf-8")
    _, condition_list, *blocks = text.strip().split("\n\n")
    conditions = ". ".join(line.removeprefix("- ") for line in condition_list.splitlines())
    return "\n\n".join([*blocks, f"<sub>{conditions}</sub>\n"])


if __name__ == "__main__":
    PAGE_PATH.write_text(update_results(PAGE_PATH.read_text("utf-8")), "utf-8")
