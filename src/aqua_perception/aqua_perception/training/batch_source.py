"""The stream of training batches of one process."""

from collections.abc import Iterator, Sequence
from functools import partial

import cv2
from torch import Tensor
from torch.utils.data import DataLoader

from aqua_perception.core.image_ops import Size
from aqua_perception.training.augment import CropDataset
from aqua_perception.training.copy_paste import CutoutPaster
from aqua_perception.training.cross_site_augment import CrossSiteCropDataset
from aqua_perception.training.cutouts import prepare_cutouts
from aqua_perception.training.distributed import DistributedContext
from aqua_perception.training.paste_blending import LayerBlender
from aqua_perception.training.paste_profiles import create_paste_profiles
from aqua_perception.training.run_directory import RunDirectory
from aqua_perception.training.sample_pools import prepare_sample_pools
from aqua_perception.training.settings import TrainingSettings
from aqua_perception.training.synthetic_data import render_cutouts
from aqua_perception.training.training_data import TrainingData

_RENDERED_CUTOUT_COUNT = 800


class BatchSource:
    """Caches the images and cut-outs of a run in its directory, and creates data loaders over them.

    Every process must construct one.

    Attributes:
        cache_directory: The directory of this process's cached images.

    Raises:
        AquaError: If the disk is too full, or the segmentation model cannot be downloaded.
    """

    def __init__(
        self,
        data: TrainingData,
        settings: TrainingSettings,
        input_size: Size,
        context: DistributedContext,
        run_directory: RunDirectory,
        job_key: str,
    ) -> None:
        self._data = data
        self._settings = settings
        self._context = context
        self._paster = None
        if data.train_negatives:
            cutouts = []
            if context.is_main_process:
                cutout_directory = run_directory.get_cutout_cache_directory(job_key)
                cutouts = prepare_cutouts(data, settings, input_size, context.device, cutout_directory)
            cutouts = context.broadcast_object(cutouts)
            if settings.seabed:
                cutouts += render_cutouts(_RENDERED_CUTOUT_COUNT, data.classes)
            blender = LayerBlender(should_change_hues=settings.seabed, is_surface=settings.surface)
            self._paster = CutoutPaster(cutouts, create_paste_profiles(data.classes, settings.seabed), blender)
        self.cache_directory = run_directory.get_image_cache_directory(job_key, context.rank, context.world_size)
        shard = slice(context.rank, None, context.world_size)
        self._pools = prepare_sample_pools(data, settings, input_size, self.cache_directory, shard)

    def create_batch_iterator(
        self, crop_size: int, is_mosaic_allowed: bool, step_count: int
    ) -> Iterator[Sequence[Tensor]]:
        """Return an infinite stream of `CropDataset` batches. `step_count` is part of its seed."""
        settings = self._settings
        create_dataset = partial(CrossSiteCropDataset, self._paster) if self._data.has_other_sites else CropDataset
        crops = create_dataset(
            pools=self._pools,
            class_count=len(self._data.classes),
            crop_size=crop_size,
            batch_size=settings.batch,
            seed=(settings.seed, self._context.rank, step_count),
            should_use_mosaic=settings.mosaic and is_mosaic_allowed,
            should_change_hues=settings.seabed,
            is_surface=settings.surface,
        )
        cv2.setNumThreads(1)  # a forked worker would deadlock on the thread pool, whose threads it does not inherit
        is_cuda = self._context.device.type == "cuda"
        return iter(DataLoader(crops, batch_size=None, num_workers=self._context.worker_count, pin_memory=is_cuda))
