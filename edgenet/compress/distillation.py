"""Train a cut-down network to compute what the original does. It needs no labels."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from edgenet.preprocess import Preprocess
from edgenet.train.classification.augment import ImageCache, augmented
from edgenet.train.recipes import Recipe

TEMPERATURE = 2.0
RECIPE = Recipe(
    batch=16, optimizer="adamw", lr=3e-4, weight_decay=0, warmup=0.05, clip_gradients=1, freeze_bn=True,
    min_crop=0.3, flip=True,
)  # fmt: skip


class Distillation:
    """A task for the training loop. Images are blended in pairs, since the original knows its own by heart."""

    metric = "fidelity"

    def __init__(
        self,
        teacher: nn.Module,
        kept: Mapping[str, Tensor],
        images: Sequence[Path],
        held_out: Tensor,
        original: Preprocess,
        size: tuple[int, int],
    ) -> None:
        """`kept` says, for each layer of the student, which of the teacher's channels it has."""
        self.teacher, self.images, self.held_out = teacher.requires_grad_(False), images, held_out
        self.preprocess, self.size, self.cache = original, size, ImageCache(original)
        self.fingerprint = hashlib.sha256(ascii([path.name for path in images]).encode()).hexdigest()
        self.last_norm = [
            name for name, layer in teacher.named_modules() if name in kept and isinstance(layer, nn.BatchNorm2d)
        ][-1]
        self.kept = kept[self.last_norm]

    def __len__(self) -> int:
        return len(self.images)

    def batch(self, examples: Sequence[tuple[int, np.random.Generator]]) -> tuple[Tensor, Tensor]:
        """The inputs, and the share of its neighbour that each is blended with."""
        read = ((self.cache[self.images[index]], random) for index, random in examples)
        views = [
            (augmented(image, self.preprocess, RECIPE, random), random.beta(0.4, 1.2))
            for image, random in read
            if image is not None
        ]
        images, shares = zip(*views, strict=True)
        return torch.from_numpy(self.preprocess.normalised(np.stack(images))), torch.tensor(shares)

    def loss(self, module: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        return self._losses(module, inputs.lerp(inputs.roll(1, 0), targets.view(-1, 1, 1, 1).to(inputs)))[0]

    def validate(self, module: nn.Module) -> dict[str, Any]:
        device = next(module.parameters()).device
        batches = [self._losses(module, batch.to(device)) for batch in self.held_out.split(RECIPE.batch)]
        losses, agreed = zip(*batches, strict=True)
        loss = float(torch.stack(losses).mean())
        return {
            "fidelity": 100 / (1 + loss),
            "val_loss": loss,
            "agreement": 100 * float(torch.cat(agreed).float().mean()),
        }

    def _losses(self, module: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Divergence of the answers plus relative error of the last feature map, which says far more for each image."""
        with torch.no_grad():
            wanted_logits, wanted_maps = self._run(self.teacher.to(inputs.device), inputs)
        logits, maps = self._run(module, resized(inputs, self.size))
        wanted_maps = nn.functional.adaptive_avg_pool2d(wanted_maps[:, self.kept], (maps.shape[2], maps.shape[3]))
        ours, theirs = ((values / TEMPERATURE).log_softmax(1) for values in (logits, wanted_logits))
        divergence = TEMPERATURE**2 * nn.functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        return divergence + nn.functional.mse_loss(maps, wanted_maps) / wanted_maps.var(), logits.argmax(
            1
        ) == wanted_logits.argmax(1)

    def _run(self, network: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
        maps: list[Tensor] = []
        norm = getattr(network, "module", network).get_submodule(self.last_norm)
        with norm.register_forward_hook(lambda _, __, output: maps.append(output.float().relu())):
            return network(inputs).float(), maps[0]


def resized(inputs: Tensor, size: tuple[int, int]) -> Tensor:
    return (
        inputs if inputs.shape[2:] == size else nn.functional.interpolate(inputs, size, mode="bilinear", antialias=True)
    )
