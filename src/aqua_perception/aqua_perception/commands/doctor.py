"""`aqua doctor`."""

from typing import Annotated

import typer

from aqua_perception.commands.console import print_line
from aqua_perception.commands.installation_checks import CheckStatus, check_dds, check_gpu, check_models, check_ros
from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import DEFAULT_MODEL


def doctor(
    model: Annotated[str, typer.Option(help="The model to load, as the detector node would.")] = DEFAULT_MODEL,
) -> None:
    """Check this installation, and print the fix for each problem."""
    # The checks are generators, so each result is printed as soon as it is known.
    results_by_subject = {"ROS": check_ros(), "DDS": check_dds(), "GPU": check_gpu(), "models": check_models(model)}
    failure_count = 0
    for subject, results in results_by_subject.items():
        for result in results:
            print_line(f"{result.status.value:<5} {subject}: {result.message}")
            if result.fix:
                print_line(f"      fix: {result.fix}")
            if result.status is CheckStatus.ERROR:
                failure_count += 1
    if failure_count:
        raise AquaError(f"{failure_count} of the checks failed")
