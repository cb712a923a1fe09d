"""Runs the launch file at 30 Hz while injecting failures: `./run python benchmarks/soak.py [--minutes 60]`.

A vehicle hovers over a series of identical groups of animals, so the expected total is the first group's count times
the number of groups. A failure is injected after every second group.
"""

import array
import itertools
import math
import resource
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import psutil
import rclpy
import typer
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from aqua_perception.detection.detector import Detector
from aqua_perception.ros.conversions.images import build_image_message
from aqua_perception.simulation.seabed.dive import Dive
from harness.frames import FRAME_RATE, FRAME_SIZES
from harness.result_files import ResultWriter, SaveOption, Table
from harness.topics import UNDERWATER_LAUNCH, initialize_ros, measure_memory_mb, run_ros2, spin_in_background
from harness.vehicle import SimulatedVehicle

_PHASE_SECONDS = 3.0  # of each transit and of each hover
_TRANSIT_SPEED = 1.0  # metres per second
_GROUPS_PER_FAILURE = 2
_KILL_PERIOD_FRACTION = 0.1  # of the run, at either end; a kill resets the memory, so the middle has none
_WARM_UP_FRACTION = 0.15  # of the run, before memory is sampled
_RECOVERY_TIMEOUT_SECONDS = 60
_RECOVERY_POLL_SECONDS = 0.1
_DRAIN_SECONDS = 1

_ANIMAL_MARGINS = (-30, -30, 30, 30)  # added to its xyxy box
_ANIMAL_TOP_LEFT_CORNERS = ((200, 300), (600, 150), (900, 400))
_NOISE_FRAME_COUNT = 7
_NOISE_LEVEL_COUNT = 3
_MAX_VALUE_BEFORE_NOISE = 250
_INVALID_IMAGES = (
    Image(encoding="bgr8", width=1280, height=720, step=3840, data=array.array("B", bytes(999))),
    Image(encoding="32FC1", width=1, height=1, step=4, data=array.array("B", bytes(4))),
    Image(encoding="bgr8", width=60_000, height=60_000, step=180_000),
    Image(),
)


def render_scenes(dive: Dive) -> tuple[np.ndarray, np.ndarray]:
    """Return a plain seabed with three copies of the highest-scoring animal, and the plain seabed alone."""
    image = dive.render_frame(1.0)
    best_box = Detector(is_video=True)(image).boxes[0]
    left, top, right, bottom = (best_box + _ANIMAL_MARGINS).astype(int).clip(0)
    patch = image[top:bottom, left:right]
    patch_height, patch_width, _ = patch.shape
    empty_scene = np.full_like(image, image.mean(axis=(0, 1)))
    animal_scene = empty_scene.copy()
    for x, y in _ANIMAL_TOP_LEFT_CORNERS:
        animal_scene[y : y + patch_height, x : x + patch_width] = patch
    return animal_scene, empty_scene


def build_noisy_messages(image: np.ndarray) -> list[Image]:
    """Return copies of a BGR image with different noise, so that the stream does not appear frozen."""
    noise_frames = np.random.default_rng(0).integers(
        0, _NOISE_LEVEL_COUNT, (_NOISE_FRAME_COUNT, *image.shape), np.uint8
    )
    return [build_image_message(Header(), image.clip(max=_MAX_VALUE_BEFORE_NOISE) + noise) for noise in noise_frames]


class SoakTest:
    """Moves the vehicle, injects failures into a launch, and measures the recovery.

    Args:
        vehicle: Publishes the launch's input.
        dive: Renders the animal.
        launch_process: The `ros2 launch` process, whose children are the nodes.
    """

    def __init__(self, vehicle: SimulatedVehicle, dive: Dive, launch_process: psutil.Process) -> None:
        self._vehicle = vehicle
        self._launch_process = launch_process
        animal_scene, empty_scene = render_scenes(dive)
        self._animal_images = build_noisy_messages(animal_scene)
        self._empty_images = build_noisy_messages(empty_scene)
        self._recovery_seconds: defaultdict[str, list[float]] = defaultdict(list)
        self._memory_samples_mb: list[float] = []
        self._first_group_total = 0
        self._kill_count = 0

    def run(self, duration_seconds: float) -> None:
        """Visit groups and inject failures for about `duration_seconds`."""
        failures = itertools.cycle(self._get_transient_failures().items())
        self._measure_recovery_seconds()  # waits for the start-up
        self._vehicle.publish_frames(self._animal_images, 2 * _PHASE_SECONDS)
        self._first_group_total = self._vehicle.total
        start_time = time.monotonic()
        while (progress := (time.monotonic() - start_time) / duration_seconds) < 1:
            for _ in range(_GROUPS_PER_FAILURE):
                self._visit_next_group()
            if _KILL_PERIOD_FRACTION < progress < 1 - _KILL_PERIOD_FRACTION:
                if progress > _WARM_UP_FRACTION:
                    self._memory_samples_mb.append(measure_memory_mb(self._launch_process.pid))
                name, inject_failure = next(failures)
            else:
                name, inject_failure = "A process is killed", self._kill_next_process
            inject_failure()
            self._recovery_seconds[name].append(self._measure_recovery_seconds())
            self._vehicle.publish_frames(self._animal_images, _PHASE_SECONDS)
        time.sleep(_DRAIN_SECONDS)

    def report_results(self, results: ResultWriter) -> None:
        """Report the recovery times, the total, the latency and the memory."""
        rows = [
            [name, len(seconds), f"{np.median(seconds):.2f}", f"{max(seconds):.2f}"]
            for name, seconds in self._recovery_seconds.items()
        ]
        results.add(Table(["Failure", "Occurrences", "Median recovery, s", "Longest recovery, s"], rows))

        vehicle = self._vehicle
        group_count = 1 + round(vehicle.distance_meters / (_TRANSIT_SPEED * _PHASE_SECONDS))
        latencies = [frame.arrival_time - frame.publish_time for frame in vehicle.counted_frames]
        results.add(
            f"The total is {vehicle.total:,}, of an expected {group_count * self._first_group_total:,} "
            f"({group_count} groups of {self._first_group_total}). It decreased {vehicle.total_decrease_count} times. "
            f"{len(latencies):,} counts arrived for {vehicle.scored_frame_count:,} frames outside failures, "
            f"the slowest after {max(latencies):.2f} s."
        )
        memory_mb = self._memory_samples_mb
        if memory_mb:
            results.add(
                f"Memory: {memory_mb[0]:.1f} MB after the warm-up, {memory_mb[-1]:.1f} MB at the end of the period "
                f"without kills, and {max(memory_mb):.1f} MB at most."
            )

    def _get_transient_failures(self) -> dict[str, Callable[[], None]]:
        """Return the functions that inject a failure other than a kill. A failure ends when its function returns."""
        vehicle = self._vehicle
        return {
            "3 s of invalid frames": partial(vehicle.publish_frames, _INVALID_IMAGES, 3, is_scored=False),
            "No frames for 10 s": partial(vehicle.publish_frames, (), 10),
            "The clock jumps back 100 s": partial(vehicle.shift_clock, -100),
            "The clock jumps forward 2 h": partial(vehicle.shift_clock, 7200),
            "No file can grow, as on a full disk": self._visit_group_with_full_disk,
        }

    def _visit_next_group(self) -> None:
        self._vehicle.publish_frames(self._empty_images, _PHASE_SECONDS, speed=_TRANSIT_SPEED)
        self._vehicle.publish_frames(self._animal_images, _PHASE_SECONDS)

    def _visit_group_with_full_disk(self) -> None:
        self._set_file_size_limit(0)
        self._visit_next_group()
        self._set_file_size_limit(resource.RLIM_INFINITY)

    def _set_file_size_limit(self, limit_bytes: int) -> None:
        for process in self._launch_process.children():
            process.rlimit(resource.RLIMIT_FSIZE, (limit_bytes, resource.RLIM_INFINITY))

    def _kill_next_process(self) -> None:
        processes = sorted(self._launch_process.children(), key=psutil.Process.name)
        processes[self._kill_count % len(processes)].kill()
        self._kill_count += 1

    def _measure_recovery_seconds(self) -> float:
        """Return the time until a frame that is published after this call is counted, or infinity on a timeout."""
        start_time = time.monotonic()
        while time.monotonic() - start_time <= _RECOVERY_TIMEOUT_SECONDS:
            for frame in self._vehicle.counted_frames[-FRAME_RATE:]:
                if frame.publish_time >= start_time:
                    return frame.arrival_time - start_time
            self._vehicle.publish_frames(self._animal_images, _RECOVERY_POLL_SECONDS, is_scored=False)
        return math.inf


def main(
    minutes: float = 60,
    is_composed: Annotated[bool, typer.Option("--composed/--no-composed")] = True,
    result_name: SaveOption = None,
) -> None:
    """Print the recovery time from each type of failure, the total and the memory."""
    initialize_ros()
    node = rclpy.create_node("soak")
    dive = Dive(size=FRAME_SIZES["720p"])
    vehicle = SimulatedVehicle(node, dive.camera_model)
    with ResultWriter("Soak test", result_name) as results, TemporaryDirectory() as temporary_directory:
        state_directory = Path(temporary_directory, "state")
        parameters_path = Path(temporary_directory, "parameters.yaml")
        parameters_path.write_text(f"/**/counter: {{ros__parameters: {{state_folder: {state_directory}}}}}")
        launch_arguments = (*UNDERWATER_LAUNCH, f"params_file:={parameters_path}", f"composed:={is_composed}")
        with spin_in_background(node), run_ros2(*launch_arguments) as launch_process:
            soak_test = SoakTest(vehicle, dive, psutil.Process(launch_process.pid))
            soak_test.run(60 * minutes)
            soak_test.report_results(results)


if __name__ == "__main__":
    typer.run(main)
