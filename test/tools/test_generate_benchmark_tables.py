import runpy
from pathlib import Path

GENERATOR = runpy.run_path(str(Path(__file__).resolve().parents[2] / "tools" / "generate_benchmark_tables.py"))


def test_benchmarks_page_is_current():
    page = GENERATOR["PAGE_PATH"].read_text("utf-8")
    assert GENERATOR["update_results"](page) == page, "run `./run python tools/generate_benchmark_tables.py`"


def test_benchmarks_page_shows_every_result_file():
    page = GENERATOR["PAGE_PATH"].read_text("utf-8")
    names = [path.stem for path in GENERATOR["RESULTS_DIRECTORY"].glob("*.md")]
    assert names
    assert [name for name in names if GENERATOR["format_result"](name) not in page] == []
