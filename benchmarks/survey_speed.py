"""Times `aqua survey` against the peer's `track`: `./run python benchmarks/survey_speed.py VIDEO...`."""

import itertools
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import av
import typer

from aqua_perception.detection.detector import Detector
from harness.peer import PEER_NETWORKS, describe_peer, export_peer_networks, run_peer
from harness.result_files import ResultWriter, SaveOption, Table
from harness.timing import (
    SPEEDUP_COLUMN,
    RoundCountOption,
    describe_rounds,
    format_comparison,
    measure_interleaved,
    measure_seconds,
    select_fastest,
)

_PEER_TRACKERS = ("botsort", "bytetrack")
_PEER_CONFIGURATIONS = {
    f"{network} with {tracker}": (network, tracker)
    for network, tracker in itertools.product(PEER_NETWORKS, _PEER_TRACKERS)
}


class SurveyTimer:
    """Times `aqua survey` on one video.

    Attributes:
        peak_memory_mb: The largest resident memory of any run so far.
    """

    def __init__(self, video_path: Path, *options: str) -> None:
        self._arguments = (str(video_path), *options)
        self.peak_memory_mb = 0.0

    def measure_seconds(self) -> float:
        """Return the duration of one run, including its start-up."""
        with TemporaryDirectory() as output_directory:
            command = ("aqua", "survey", *self._arguments, "--output", output_directory)
            start_time = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, wait_status, usage = os.wait4(process.pid, 0)
            duration_seconds = time.perf_counter() - start_time
        if wait_status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(wait_status), command)
        self.peak_memory_mb = max(self.peak_memory_mb, usage.ru_maxrss / 1000)
        return duration_seconds


def create_peer_timer(configuration_name: str, video_path: Path) -> Callable[[], float]:
    """Return a function that measures the seconds of the peer's `track`, including its start-up."""
    return partial(measure_seconds, run_peer, "track_video", *_PEER_CONFIGURATIONS[configuration_name], video_path)


def write_repeated_video(source_path: Path, output_path: Path, repeat_count: int) -> None:
    """Concatenate `repeat_count` copies of a video stream without encoding it again."""
    with av.open(output_path, "w") as output:
        for repeat_index in range(repeat_count):
            with av.open(source_path) as source:
                source_stream = source.streams.video[0]
                if repeat_index == 0:
                    output.add_stream_from_template(source_stream)
                timestamp_offset = repeat_index * (source_stream.duration or 0)
                for packet in source.demux(source_stream):
                    if packet.dts is None:  # the empty packet that flushes a decoder
                        continue
                    packet.pts = (packet.pts or 0) + timestamp_offset
                    packet.dts += timestamp_offset
                    packet.stream = output.streams.video[0]
                    output.mux(packet)


def report_video(results: ResultWriter, video_path: Path, repeat_count: int, round_count: int) -> None:
    """Compare with every configuration of the peer on a video, then with its fastest on the repeated video."""
    survey_timer = SurveyTimer(video_path)
    contenders = {
        "`aqua survey`": survey_timer.measure_seconds,
        "`aqua survey --video`": SurveyTimer(video_path, "--video").measure_seconds,
        **{name: create_peer_timer(name, video_path) for name in _PEER_CONFIGURATIONS},
    }
    times = measure_interleaved(contenders, round_count)
    time_columns = ("Seconds with start-up", SPEEDUP_COLUMN)
    results.add(Table([f"`{video_path.name}`", *time_columns], format_comparison(times, _PEER_CONFIGURATIONS)))

    fastest_peer = select_fastest(times, _PEER_CONFIGURATIONS)
    with TemporaryDirectory() as temporary_directory:
        repeated_path = Path(temporary_directory, video_path.name)
        write_repeated_video(video_path, repeated_path, repeat_count)
        repeated_timer = SurveyTimer(repeated_path)
        contenders = {
            "`aqua survey`": repeated_timer.measure_seconds,
            fastest_peer: create_peer_timer(fastest_peer, repeated_path),
        }
        times = measure_interleaved(contenders, round_count)
    title = f"`{video_path.name}`, {repeat_count} times"
    results.add(Table([title, *time_columns], format_comparison(times, [fastest_peer])))
    results.add(
        f"Peak memory of `aqua survey`: {survey_timer.peak_memory_mb:.0f} MB, "
        f"and {repeated_timer.peak_memory_mb:.0f} MB on the repeated video."
    )


def main(
    video_paths: Annotated[list[Path], typer.Argument(metavar="VIDEO...", exists=True)],
    repeat_count: Annotated[int, typer.Option("--longer", min=1, help="Copies in the repeated video.")] = 10,
    round_count: RoundCountOption = 3,
    result_name: SaveOption = None,
) -> None:
    """Print two tables for each video. The peer's `track` writes no output."""
    export_peer_networks()
    Detector()  # fills the model cache, so that no timed run includes the conversion
    with ResultWriter("`aqua survey`", result_name) as results:
        results.add(f"{describe_peer()} {describe_rounds(round_count)}")
        for video_path in video_paths:
            report_video(results, video_path.resolve(), repeat_count, round_count)


if __name__ == "__main__":
    typer.run(main)
