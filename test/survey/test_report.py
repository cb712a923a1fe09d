"""The report, in a real browser."""

import os
import re
import shutil
import subprocess
from collections import Counter
from typing import NamedTuple

import cv2
import numpy as np
import pytest

from aqua_perception.models.model_file import read_model, write_model
from aqua_perception.survey.run import survey

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE_FLAGS = (
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
MARKUP_CLASS_NAMES = ('"><script>x()', "Seegurke Ø 海", "{{ 7 * 7 }}", "<iframe src=x>")
COVERED_COLOR_BGR = (228, 214, 186)

pytestmark = pytest.mark.skipif(not BROWSER, reason="needs a browser: apt install chromium")


class RenderedPage(NamedTuple):
    animal_count: int
    dom: str
    browser_log: str
    pixels: np.ndarray  # (N, 3) BGR, of a screenshot


def run_browser(page_path, screenshot_path, profile_directory):
    command = [BROWSER, "--headless", "--disable-gpu", *OFFLINE_FLAGS, f"--user-data-dir={profile_directory}"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--enable-logging=stderr", "--window-size=1200,3000", f"--screenshot={screenshot_path}"]
    return subprocess.run((*command, "--dump-dom", page_path.as_uri()), capture_output=True, text=True, check=True)


def count_tags(dom):
    without_attribute_values = re.sub(r'="[^"]*"', "", dom)
    return Counter(re.findall(r"<(\w+)", without_attribute_values))


@pytest.fixture(scope="module")
def page(bag, detector, tmp_path_factory):
    """The report of a bag and a missing video, with markup in every name, opened without the survey's other files."""
    directory = tmp_path_factory.mktemp("report")
    info, weights = read_model(detector.path)
    model_path = directory / "<b>.safetensors"
    write_model(model_path, info.model_copy(update={"classes": MARKUP_CLASS_NAMES}), weights)
    inputs = [shutil.copytree(bag, directory / "<img src=x>"), directory / "<u>.mp4"]
    summary = survey(inputs, directory / "out", model=str(model_path))
    page_path = shutil.copy(directory / "out" / "report.html", directory / "standalone.html")
    shutil.rmtree(directory / "out")

    screenshot_path = directory / "page.png"
    browser_run = run_browser(page_path, screenshot_path, directory / "profile")
    pixels = cv2.imread(str(screenshot_path)).reshape(-1, 3)
    return RenderedPage(sum(summary["counts"].values()), browser_run.stdout, browser_run.stderr, pixels)


def test_report_has_a_crop_and_a_map_marker_for_each_animal(page):
    tag_counts = count_tags(page.dom)
    assert tag_counts["img"] == tag_counts["circle"] == page.animal_count


def test_report_escapes_names(page):
    assert not count_tags(page.dom).keys() & {"script", "iframe", "u"}
    for expected_text in ("Seegurke Ø 海", "{{ 7 * 7 }}", "&lt;img src=x&gt;"):
        assert expected_text in page.dom


def test_report_marks_an_incomplete_survey(page):
    assert "Incomplete" in page.dom


def test_report_loads_without_console_messages(page):
    assert "CONSOLE" not in page.browser_log


def test_report_renders_the_coverage(page):
    assert (page.pixels == COVERED_COLOR_BGR).all(axis=1).sum() > 20_000


def test_report_renders_the_crops(page):
    packed_colors = page.pixels @ (1, 1 << 8, 1 << 16)
    assert len(np.unique(packed_colors)) > 20_000
