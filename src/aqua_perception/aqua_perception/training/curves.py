"""The plot of a run's training loss and validation scores."""

from pathlib import Path

from matplotlib.figure import Figure

from aqua_perception.training.checkpoint import TrainingHistory
from aqua_perception.utils.files import write_atomically

_FIGURE_SIZE_INCHES = (10, 4)


def plot_curves(run_directory: Path, history: TrainingHistory) -> None:
    """Write `curves.png`, which plots the loss, mAP50 and mAP50-95 against the epoch."""
    figure = Figure(_FIGURE_SIZE_INCHES, layout="constrained")
    loss_axes, score_axes = figure.subplots(1, 2, sharex=True, subplot_kw={"xlabel": "epoch"})

    loss_epochs, losses = zip(*history.losses, strict=True)
    loss_axes.plot(loss_epochs, losses)
    loss_axes.set_title("training loss")

    score_epochs, map50, map50_95 = zip(*history.scores, strict=True)
    score_axes.plot(score_epochs, map50, marker="o", label="mAP50")
    score_axes.plot(score_epochs, map50_95, marker="o", label="mAP50-95")
    score_axes.set(title="validation (the last point uses all validation images)", ylim=(0, 100))
    score_axes.legend()

    with write_atomically(run_directory / "curves.png") as temporary_path:
        figure.savefig(temporary_path)
