"""The examples in the docstrings and the reference page of the public Python API."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

API_REFERENCE_PATH = Path(__file__).resolve().parents[1] / "docs" / "python-api.md"
PUBLIC_MODULES = (
    "core.detections",
    "core.frame",
    "counting.counter",
    "detection.detector",
    "restoration.restorer",
    "survey.run",
)


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_docstring_examples_give_the_documented_output(module_name):
    results = doctest.testmod(import_module(f"aqua_perception.{module_name}"))
    assert results.attempted > 0
    assert results.failed == 0


def test_api_reference_examples_give_the_documented_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the examples write to the working directory
    results = doctest.testfile(str(API_REFERENCE_PATH), module_relative=False, encoding="utf-8")
    assert results.attempted > 0
    assert results.failed == 0
