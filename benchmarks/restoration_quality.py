"""Scores restoration against reference images: `./run python benchmarks/restoration_quality.py DIRECTORY`.

DIRECTORY contains `raw` and `reference`, with the same file names.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from aqua_perception.media.image_io import list_images, read_image
from aqua_perception.restoration.restorer import Restorer
from aqua_perception.restoration.settings import RestorationSettings
from harness.result_files import ResultWriter, SaveOption, Table

_VARIANTS = {
    "Input": RestorationSettings(strength=0),
    "The paper's steps alone": RestorationSettings(
        total_variation=True, compensation=False, levels=False, balance=False
    ),
    "Defaults without dehazing": RestorationSettings(dehaze=0),
    "Defaults": RestorationSettings(),
    "Defaults with total variation": RestorationSettings(total_variation=True),
}


def main(directory: Annotated[Path, typer.Argument(exists=True)], result_name: SaveOption = None) -> None:
    """Print the mean PSNR and SSIM of each variant."""
    raw_paths = list_images(directory / "raw")
    image_pairs = [(read_image(path), read_image(directory / "reference" / path.name)) for path in raw_paths]
    with ResultWriter("Restoration quality", result_name) as results:
        rows = []
        for name, settings in _VARIANTS.items():
            psnr_values = []
            ssim_values = []
            for raw_image, reference_image in image_pairs:
                restored_image = Restorer(settings)(raw_image).pixels
                psnr_values.append(peak_signal_noise_ratio(reference_image, restored_image))
                ssim_values.append(structural_similarity(reference_image, restored_image, channel_axis=2))
            rows.append([name, f"{np.mean(psnr_values):.2f}", f"{np.mean(ssim_values):.3f}"])
        results.add(Table([f"Mean of {len(image_pairs)} image pairs", "PSNR, dB", "SSIM"], rows))


if __name__ == "__main__":
    typer.run(main)
