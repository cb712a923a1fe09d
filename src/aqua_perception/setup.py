"""The colcon build. The pip package is described in the repository's pyproject.toml."""

from pathlib import Path

from setuptools import find_packages, setup

PACKAGE = "aqua_perception"
EXECUTABLES = ("restoration", "detector", "counter", "overlay", "player", "pipeline")

setup(
    name=PACKAGE,
    version="0.2.0",
    packages=find_packages(),
    package_data={"": ["*.jinja"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        *((f"share/{PACKAGE}/{name}", [*map(str, Path(name).glob("*.*"))]) for name in ("config", "launch", "models")),
    ],
    entry_points={"console_scripts": [f"{name} = {PACKAGE}.ros.main:{name}" for name in EXECUTABLES]},
)
