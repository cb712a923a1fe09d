"""Variants of the bundled model."""

from aqua_perception.models.appearance import fit_appearance_profile
from aqua_perception.models.model_file import DEFAULT_MODEL, find_model, read_model, write_model


def write_model_with_profile(path, training_images):
    """Write the default model with the appearance of `training_images` as its raw profile. Returns `path`."""
    model_info, weights = read_model(find_model(DEFAULT_MODEL))
    appearance = {"raw": fit_appearance_profile(training_images)}
    write_model(path, model_info.model_copy(update={"appearance": appearance}), weights)
    return path
