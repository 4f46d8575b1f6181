"""The images that compression learns from, and those on which it only reports."""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import resize

from edgenet.base.progress import track
from edgenet.bundle.preprocess import Preprocess
from edgenet.data.class_folders import find_split
from edgenet.data.images import list_images
from edgenet.data.sampling import distinct_inputs, pool_of_files
from edgenet.data.variation import other_view, varied
from edgenet.errors import EdgenetError
from edgenet.importers.source import Network
from edgenet.models.inputs import as_batch
from edgenet.tasks import find_task
from edgenet.tasks.classify.scoring import labelled_classes, training_images
from edgenet.tasks.task import Inference
from edgenet.train.classification.scoring import batch_size, score

HELD_OUT = 128
PIXELS_PER_ROUND = 128 * 224 * 224
MOST_PER_ROUND = 768


class CompressionData:
    def __init__(self, data: Path, original: Network) -> None:
        if not data.is_dir():
            raise EdgenetError(f"There is no folder {data}. Give --data a folder of images like the model's own.")
        card, preprocess = original.card, original.card.preprocess
        pool = pool_of_files(str(data), training_images(data, card))
        self.training, held_out = pool.split(min(HELD_OUT, -(-len(pool) // 5)))
        self.held_out = as_batch(distinct_inputs(held_out, preprocess), preprocess)
        """Training images that are not learnt from. They make every choice, so that validation images make none."""
        views = varied(held_out, other_view, HELD_OUT - len(held_out)).inputs(preprocess)
        self._checks = torch.cat([self.held_out, *(as_batch([view], preprocess) for view in views)])
        self._expected = self._logits(original)
        is_split = find_split(data, "val") is not None or len(pool) < len(list_images(data))
        learnt = set(pool.keys)
        labelled = labelled_classes(data, card) if is_split else {}
        self._validation = [pair for pair in labelled.items() if pair[0] not in learnt]

    @property
    def metric(self) -> str:
        return "top1" if self._validation else "agreement"

    def score(self, network: Network) -> float:
        if self._validation:
            card = network.card
            return score(network.module.cpu().eval(), self._validation, card.preprocess, card.labels)["top1"]
        return 100 * float((self._logits(network).argmax(1) == self._expected.argmax(1)).float().mean())

    def estimate_drop(self, network: Network) -> float:
        """As `build` estimates it, but for the logits' scale, which follows the input's size and changes no answer."""
        ours, exact = (logits - logits.mean(1, keepdim=True) for logits in (self._logits(network), self._expected))
        ours *= exact.norm() / ours.norm().clamp(min=1e-12)
        card, task = network.card, find_task(network.card.task)
        inferences = ([Inference([row], card.preprocess.size) for row in logits.numpy()] for logits in (ours, exact))
        return task.estimate_drop([task.difference(one, other, card) for one, other in zip(*inferences, strict=True)])

    @torch.no_grad()
    def _logits(self, network: Network) -> Tensor:
        module, preprocess = network.module.cpu().eval(), network.card.preprocess
        batches = (resize(batch, preprocess.size) for batch in self._checks.split(batch_size(preprocess)))
        return torch.cat([module(batch.contiguous(memory_format=torch.channels_last)) for batch in batches])

    def batches(self, preprocess: Preprocess, description: str) -> Iterator[Tensor]:
        """A fresh sample for each call."""
        pixels = preprocess.size[0] * preprocess.size[1]
        count = min(len(self.training), MOST_PER_ROUND, max(16, PIXELS_PER_ROUND // pixels))
        keys = [self.training.keys[index] for index in torch.randperm(len(self.training))[:count]]
        inputs = as_batch(self.training.read(keys, preprocess), preprocess)
        batches = inputs.contiguous(memory_format=torch.channels_last).split(batch_size(preprocess))
        return iter(track(batches, description, len(batches)))
