"""Trains YOLO11n, then our network for no longer: `./run python benchmarks/equal_budget.py SEABED OUTPUT --epochs N`.

Both train on the same split and are scored by the same code. The peer starts from random weights, with its default
training settings. A side whose result exists in OUTPUT is not trained again.
"""

import json
import math
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from aqua_perception.datasets.loader import read_dataset
from aqua_perception.evaluation.metrics import MIN_EVALUATION_SCORE
from aqua_perception.models.exports import read_model_info
from aqua_perception.models.model_file import DEFAULT_MODEL
from harness.peer import describe_peer, run_peer
from harness.result_files import ResultWriter, SaveOption, Table
from harness.scoring import score_peer_training
from harness.yolo_dataset import write_yolo_dataset


def main(
    dataset_path: Annotated[Path, typer.Argument(metavar="SEABED", exists=True)],
    output_directory: Annotated[Path, typer.Argument(metavar="OUTPUT")],
    epoch_count: Annotated[int, typer.Option("--epochs", min=1, help="The peer's epochs.")] = 100,
    max_minutes: Annotated[float, typer.Option("--minutes", help="Limits our side to less time.")] = math.inf,
    result_name: SaveOption = None,
) -> None:
    """Print the budget and the scores of both sides."""
    dataset = read_dataset(dataset_path)
    with ResultWriter("Training with an equal budget", result_name) as results:
        peer_result_path = output_directory / "peer.json"
        if not peer_result_path.exists():
            config_path = write_yolo_dataset(dataset, output_directory)
            peer_result = run_peer("train", "yolo11n", config_path, str(epoch_count), str(MIN_EVALUATION_SCORE))
            peer_result_path.write_text(json.dumps(peer_result))
        peer = score_peer_training(peer_result_path, dataset)

        model_path = output_directory / "ours.safetensors"
        if not model_path.exists():
            options = ("--architecture", DEFAULT_MODEL, "--seabed", "--minutes", str(min(max_minutes, peer.minutes)))
            subprocess.run(("aqua", "train", dataset_path, "--output", model_path, *options), check=True)
        record = read_model_info(model_path).training

        peer_map_cells = (f"{peer.scores.map50:.1f}", f"{peer.scores.map50_95:.1f}")
        our_map_cells = (record["map50"], record["map50_95"])
        rows = [
            ["YOLO11n", f"{peer.minutes:.0f}", peer.epoch_count, *peer_map_cells],
            [f"`{DEFAULT_MODEL}`", f"{record['minutes']:.0f}", f"{record['epochs']:.1f}", *our_map_cells],
        ]
        results.add(Table(["Network", "Minutes", "Epochs", "mAP50", "mAP50-95"], rows))
        results.add(describe_peer())


if __name__ == "__main__":
    typer.run(main)
