"""Fit the correction that the default `cspdensenet` ships with. About an hour on two cores.

python calibration/fit_cspdensenet.py PHOTOS
"""

import argparse
import copy
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrize

from edgenet.compress.csp import convert_densenet121, variance_after_relu
from edgenet.train import Task
from edgenet.train.recipes import Recipe

SHIPPED = Path(__file__).parents[1] / "edgenet/importers/cspdensenet121.npz"
RANK = 64
RECIPE = Recipe(batch=16, lr=3e-4, warmup=0.05)


class LowRankChange(nn.Module):
    """weight + left @ right.T, starting from the strongest directions of a full-rank change."""

    def __init__(self, change: torch.Tensor, input_spread: torch.Tensor) -> None:
        super().__init__()
        left = torch.linalg.svd(change * input_spread, full_matrices=False).U[:, :RANK]
        right = change.T @ left
        balance = (right.square().mean(0).sqrt() / left.square().mean(0).sqrt()).sqrt().clamp(min=1e-3)
        self.left, self.right = nn.Parameter(left * balance), nn.Parameter(right / balance)

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight + (self.left @ self.right.T).view_as(weight)


def low_rank_student(inherited: nn.Module, refitted: nn.Module) -> nn.Module:
    """The inherited kernels with a trainable low-rank change each, and trainable batch norms."""
    student = copy.deepcopy(refitted).requires_grad_(False)
    for name, layer in list(student.named_modules()):
        if isinstance(layer, nn.BatchNorm2d):
            norm = layer.requires_grad_()
        elif getattr(layer, "kernel_size", None) == (1, 1):
            original = inherited.get_submodule(name).weight.detach()
            change = LowRankChange((layer.weight - original).flatten(1), variance_after_relu(norm).detach().sqrt())
            layer.weight.copy_(original)
            parametrize.register_parametrization(layer, "weight", change)
    return student


def distil(student: nn.Module, task: Task, epochs: int) -> None:
    optimizer = torch.optim.Adam([parameter for parameter in student.parameters() if parameter.requires_grad])
    random, per_epoch = np.random.default_rng(0), len(task) // RECIPE.batch
    for epoch in range(epochs):
        with torch.no_grad():
            print(f"epoch {epoch}:", task.validate(student), flush=True)
        for step, indices in enumerate(
            random.permutation(len(task))[: per_epoch * RECIPE.batch].reshape(per_epoch, -1)
        ):
            inputs, shares = task.batch([(index, random) for index in indices])
            with torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported()):
                loss = task.loss(student, inputs.contiguous(memory_format=torch.channels_last), shares)
            optimizer.param_groups[0]["lr"] = RECIPE.rate(epoch * per_epoch + step, epochs * per_epoch)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    with torch.no_grad():
        print("final:", task.validate(student))


def save_correction(path: Path, orders: list, factors: dict, changes: dict) -> None:
    """`factors` are outputs x rank and inputs x rank, by weight name; `changes` are added to vectors as they are."""
    arrays = {f"order/{stage}": order.numpy().astype(np.int16) for stage, order in enumerate(orders)}
    arrays |= {f"change/{name}": change.numpy().astype(np.float16) for name, change in changes.items()}
    for name, pair in factors.items():
        scales = [factor.abs().amax(0).clamp(min=1e-20) / 127 for factor in pair]
        quantised = torch.cat([factor / scale for factor, scale in zip(pair, scales, strict=True)]).round()
        arrays[f"factors/{name}"] = quantised.char().numpy()
        arrays[f"gains/{name}"] = (scales[0] * scales[1]).numpy()
    np.savez_compressed(path, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--output", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    orders, inherited, refitted, task = convert_densenet121(arguments.photos)
    with torch.no_grad():
        student = low_rank_student(inherited, refitted)
    distil(student, task, arguments.epochs)

    factors = {
        name.replace("parametrizations.weight.0", "weight"): (change.left.detach(), change.right.detach())
        for name, change in student.named_modules()
        if isinstance(change, LowRankChange)
    }
    before = inherited.state_dict()
    changes = {
        name: value - before[name]
        for name, value in student.state_dict().items()
        if value.ndim == 1 and not value.equal(before[name])
    }
    save_correction(arguments.output, orders, factors, changes)


if __name__ == "__main__":
    main()
