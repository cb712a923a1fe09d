"""The registry of network architectures.

The name of a module attribute that holds weights is part of the tensor keys in model files. Do not rename one.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from aqua_perception.errors import AquaError
from aqua_perception.models.model_file import read_model
from aqua_perception.models.networks.dwm import Dwm
from aqua_perception.models.networks.dwm_fast import DwmFast
from aqua_perception.models.networks.head import Network
from aqua_perception.models.networks.tinier import Tinier
from aqua_perception.models.networks.tinier_fast import TinierFast

# Each factory takes the class count. A paper's network is followed by the other rows of its ablation study.
ARCHITECTURES: dict[str, Callable[[int], Network]] = {
    "tinier-fast": TinierFast,
    "tinier": Tinier,
    "tinier-no-cbam": partial(Tinier, has_cbam=False),
    "tinier-no-ghost": partial(Tinier, has_ghost=False),
    "yolov4-tiny": partial(Tinier, has_ghost=False, has_cbam=False),
    "dwm-fast": DwmFast,
    "dwm": Dwm,
    "dwm-no-light": partial(Dwm, has_c3_light=False),
    "dwm-no-ema": partial(Dwm, has_ema=False, has_c3_light=False),
    "yolov5s": partial(Dwm, has_dwm_conv=False, has_ema=False, has_c3_light=False),
}


def load_network(path: Path) -> Network:
    """Build the network of a `.safetensors` model file, in evaluation mode.

    Raises:
        AquaError: If the file is invalid, its architecture is unknown, or its weights do not fit that architecture.
    """
    info, weights = read_model(path)
    if info.architecture not in ARCHITECTURES:
        raise AquaError(
            f"model '{path}' has the unknown architecture '{info.architecture}'; "
            f"expected one of {', '.join(ARCHITECTURES)}"
        )
    class_count = len(info.classes)
    network = ARCHITECTURES[info.architecture](class_count)
    try:
        network.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in weights.items()})
    except RuntimeError as error:
        raise AquaError(
            f"model '{path}' is corrupt: its weights do not fit {info.architecture} with {class_count} classes"
        ) from error
    return network.eval()
