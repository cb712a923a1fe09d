"""The peer's side of the benchmarks: ultralytics on OpenVINO. Usage: `yolo.py JOB ARGUMENT...`.

`harness/peer.py` runs it in the peer's environment and work directory. The timed networks have four classes and random
weights. They detect nothing, so they spend no time on NMS or on filling messages.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch
from ultralytics import YOLO

_INPUT_SHAPE = (384, 640)  # height, width
_CLASS_COUNT = 4
_PREDICT_OPTIONS = {"imgsz": _INPUT_SHAPE, "verbose": False}
_TIMED_IMAGE_COUNT = 20
_TIMED_PASS_COUNT = 5  # over the images, after one warm-up pass
_MODEL_DOWNLOAD_FUNCTION = "ultralytics.engine.trainer.check_amp"

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def export_network(network: str, precision: str) -> str:
    """Export a network to OpenVINO unless the export exists, and return its directory."""
    is_int8 = precision == "int8"
    directory = Path(f"{network}_int8_openvino_model" if is_int8 else f"{network}_openvino_model")
    if not directory.is_dir():
        options = {"int8": True, "data": _write_calibration_dataset()} if is_int8 else {}
        _create_untrained_model(network).export(format="openvino", imgsz=_INPUT_SHAPE, **options)
    return str(directory)


def time_frames(network: str, precision: str, image_directory: str) -> None:
    """For each line of standard input, print the median milliseconds from a decoded image to its boxes."""
    predict = _load_predictor(network, precision)
    images = [cv2.imread(str(path)) for path in sorted(Path(image_directory).iterdir())[:_TIMED_IMAGE_COUNT]]
    for _ in sys.stdin:
        durations = []
        for image in images * (1 + _TIMED_PASS_COUNT):
            start_time = time.perf_counter()
            predict(image)
            durations.append(time.perf_counter() - start_time)
        _print_result(1000 * float(np.median(durations[len(images) :])))


def predict_files(network: str, precision: str, image_directory: str) -> int:
    """Predict on every image of a directory, and return the number of boxes."""
    predict = _load_predictor(network, precision)
    return sum(len(result.boxes) for result in predict(image_directory, stream=True))


def track_video(network: str, tracker: str, video_path: str) -> int:
    """Track through a video in int8, and return its number of frames."""
    model = YOLO(export_network(network, "int8"), task="detect")
    return sum(1 for _ in model.track(video_path, stream=True, tracker=f"{tracker}.yaml", **_PREDICT_OPTIONS))


def time_epoch(network: str, config_path: str, input_shape: str) -> float:
    """Return the seconds of the second epoch on the CPU. `input_shape` is `square` (the default mosaics) or `rect`."""
    model = YOLO(f"{network}.yaml")
    # By default the trainer leaves one core unused.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(cv2.getNumberOfCPUs()))
    timestamps = _record_epoch_timestamps(model, time.perf_counter)
    _run_trainer(model, config_path, epochs=2, rect=input_shape == "rect", device="cpu", save=False)
    return timestamps[-1] - timestamps[-2]


def train_network(network: str, config_path: str, epoch_count: str, min_score: str) -> dict[str, Any]:
    """Train from random weights.

    Returns:
        `minutes` (wall-clock time on a GPU, and otherwise CPU time), `epochs`, and `boxes`: for each validation
        image's file name, rows of xyxy, score and class ID.
    """
    model = YOLO(f"{network}.yaml")
    has_gpu = torch.cuda.is_available()
    timestamps = _record_epoch_timestamps(model, time.perf_counter if has_gpu else time.process_time)
    # The trainer accumulates gradients over 64 images at any batch size, and a GPU is faster with one batch.
    gpu_options = {"batch": 64, "cache": "ram"} if has_gpu else {}
    _run_trainer(model, config_path, epochs=int(epoch_count), **gpu_options)
    val_directory = Path(config_path).parent / "images" / "val"
    results = model.predict(val_directory, conf=float(min_score), stream=True, **_PREDICT_OPTIONS)
    return {
        "minutes": (timestamps[-1] - timestamps[0]) / 60,
        "epochs": int(epoch_count),
        "boxes": {Path(result.path).name: result.boxes.data.tolist() for result in results},
    }


def count_bytetrack_ids(archive_path: str) -> list[int]:
    """Return ByteTrack's number of track IDs for each array in a `.npz` file.

    An array's columns are the frame index, xyxy, the score and the class ID.
    """
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.byte_tracker import BYTETracker
    from ultralytics.utils import YAML, IterableSimpleNamespace
    from ultralytics.utils.checks import check_yaml

    track_id_column = 4
    id_counts = []
    for rows in np.load(archive_path).values():
        tracker = BYTETracker(IterableSimpleNamespace(**YAML.load(check_yaml("bytetrack.yaml"))))
        frame_indices = rows[:, 0]
        track_ids: set[int] = set()
        for frame_index in range(int(frame_indices[-1]) + 1):
            tracks = tracker.update(Boxes(rows[frame_indices == frame_index, 1:], _INPUT_SHAPE))
            track_ids.update(track[track_id_column] for track in tracks)
        id_counts.append(len(track_ids))
    return id_counts


def run_node(network: str, precision: str, image_topic: str, detections_topic: str) -> None:
    """Run a plain rclpy node that publishes one message for each image that it predicts on."""
    import rclpy
    from sensor_msgs.msg import Image
    from vision_msgs.msg import Detection2DArray

    def handle_image(message: Image) -> None:
        predict(np.frombuffer(message.data, np.uint8).reshape(message.height, message.width, 3))
        publisher.publish(Detection2DArray(header=message.header))

    predict = _load_predictor(network, precision)
    rclpy.init()
    node = rclpy.create_node("peer")
    publisher = node.create_publisher(Detection2DArray, detections_topic, 10)
    node.create_subscription(Image, image_topic, handle_image, 1)
    rclpy.spin(node)


def _load_predictor(network: str, precision: str) -> Callable[..., Any]:
    """Return a network's `predict`: on OpenVINO for `int8`, `half` or `float32`, or on the GPU for `cuda`."""
    if precision == "cuda":
        return partial(_create_untrained_model(network).predict, device=0, quantize=16, **_PREDICT_OPTIONS)
    export_directory = export_network(network, precision)
    if precision == "float32":
        _force_float32_inference()
    return partial(YOLO(export_directory, task="detect").predict, **_PREDICT_OPTIONS)


def _force_float32_inference() -> None:
    """Patch OpenVINO, because ultralytics has no option for the inference precision."""
    import openvino

    compile_model = openvino.Core.compile_model

    def compile_float32_model(*arguments: Any, config: dict[str, str], **options: Any) -> Any:
        return compile_model(*arguments, config=config | {"INFERENCE_PRECISION_HINT": "f32"}, **options)

    openvino.Core.compile_model = compile_float32_model


def _create_untrained_model(network: str) -> Any:
    from ultralytics.nn.tasks import DetectionModel

    model = YOLO(f"{network}.yaml")
    module = DetectionModel(f"{network}.yaml", nc=_CLASS_COUNT, verbose=False)
    module.task = model.model.task
    module.args = model.model.args
    model.model = module
    return model


def _write_calibration_dataset() -> str:
    """Write one noise image, since speed does not depend on the calibration data. Returns the configuration's path."""
    directory = Path("noise").resolve()
    directory.mkdir(exist_ok=True)
    cv2.imwrite(str(directory / "0.png"), np.random.default_rng(0).integers(0, 256, (*_INPUT_SHAPE, 3), np.uint8))
    config_path = directory / "data.yaml"
    config_path.write_text(json.dumps({"path": str(directory), "train": ".", "val": ".", "nc": _CLASS_COUNT}))
    return str(config_path)


def _record_epoch_timestamps(model: Any, clock: Callable[[], float]) -> list[float]:
    """Return a list to which training appends the time at the start and at the end of each epoch."""
    timestamps: list[float] = []
    for event in ("on_train_epoch_start", "on_train_epoch_end"):
        model.add_callback(event, lambda _: timestamps.append(clock()))
    return timestamps


def _run_trainer(model: Any, config_path: str, **options: Any) -> None:
    def is_amp_supported(module: torch.nn.Module) -> bool:
        return next(module.parameters()).is_cuda

    output_directory = Path(config_path).parent
    with patch(_MODEL_DOWNLOAD_FUNCTION, is_amp_supported):
        model.train(
            data=config_path, imgsz=max(_INPUT_SHAPE), val=False, plots=False, project=output_directory, **options
        )


def _print_result(result: object) -> None:
    """Print `result` as JSON on its own line, with a prefix that distinguishes it from the log of ultralytics."""
    print(f"\nresult: {json.dumps(result)}", flush=True)


_JOBS: dict[str, Callable[..., object]] = {
    "export": export_network,
    "time_frames": time_frames,
    "predict_files": predict_files,
    "track_video": track_video,
    "time_epoch": time_epoch,
    "train": train_network,
    "count_bytetrack_ids": count_bytetrack_ids,
    "run_node": run_node,
}

if __name__ == "__main__":
    job_result = _JOBS[sys.argv[1]](*sys.argv[2:])
    if job_result is not None:
        _print_result(job_result)
