"""Least-squares repair of a network that lost channels or layers."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

RIDGE = 0.03
POSITIONS_PER_IMAGE = 200


class _Regression:
    """Normal equations for one 1x1 convolution, pulled towards its first weights."""

    def __init__(self, convolution: nn.Conv2d, norm: nn.BatchNorm2d | None) -> None:
        self.prior = convolution.weight.detach().flatten(1).clone()
        self.norm, self.prior_mean = norm, norm.running_mean.clone() if norm else None
        outputs, inputs = self.prior.shape
        self.gram, self.cross = torch.zeros(inputs + 1, inputs + 1), torch.zeros(inputs + 1, outputs)
        self.target = torch.empty(0)

    def record(self, _: nn.Module, __: tuple[Tensor], output: Tensor) -> None:
        self.target = _rows(output)

    def fit(self, convolution: nn.Module, arguments: tuple[Tensor]) -> None:
        rows = _rows(arguments[0])
        residual = self.target - rows @ self.prior.T
        rows = nn.functional.pad(rows, (0, 1), value=float(self.norm is not None))
        self.gram.addmm_(rows.T, rows)
        self.cross.addmm_(rows.T, residual)
        scale = self.gram.diagonal()
        ridge = RIDGE * (scale + 0.1 * scale[:-1].mean()) + 1e-12
        ridge[-1] = 1e-6
        change = torch.cholesky_solve(self.cross, torch.linalg.cholesky(self.gram + ridge.diag()))
        convolution.weight.copy_((self.prior + change[:-1].T)[:, :, None, None])
        if self.norm:
            self.norm.running_mean.copy_(self.prior_mean - change[-1])


@torch.no_grad()
def refit_convolutions(student: nn.Module, teacher: nn.Module, names: Sequence[str], batches: Iterable[Tensor]) -> None:
    """Fit the named convolutions to the teacher's outputs, each on the inputs that the repaired ones before it give."""
    hooks = []
    modules = list(student.modules())
    for name in names:
        convolution = student.get_submodule(name)
        following = modules[modules.index(convolution) + 1]
        regression = _Regression(convolution, following if isinstance(following, nn.BatchNorm2d) else None)
        hooks.append(teacher.get_submodule(name).register_forward_hook(regression.record))
        hooks.append(convolution.register_forward_pre_hook(regression.fit))
    try:
        for batch in batches:
            batch = batch.contiguous(memory_format=torch.channels_last)
            teacher(batch)
            student(batch)
    finally:
        for hook in hooks:
            hook.remove()


def _rows(maps: Tensor) -> Tensor:
    """An even sample of positions, one per row."""
    step = max(1, round((maps[0, 0].numel() / POSITIONS_PER_IMAGE) ** 0.5))
    return maps[:, :, step // 2 :: step, step // 2 :: step].permute(0, 2, 3, 1).flatten(0, 2).clone()
