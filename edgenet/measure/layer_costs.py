"""Where an engine's time goes: by kind of layer, and by block of the model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from edgenet.backends.session import Layer
from edgenet.measure.timing import Amount
from edgenet.preprocess import Record

FLOAT_FALLBACK = "float fallback"
UNNAMED = "(no block)"
MOST_BLOCKS = 24
NODE_PATH = re.compile(r"(?:^|[\s\[,])/?((?:[\w.]+/)+)")
"""PyTorch names a node after the modules that hold it: /features/denseblock1/denselayer2/conv1/Conv."""


class LayerTime(Record):
    name: str
    block: str
    kind: str
    precision: str
    milliseconds: Amount


class LayerCosts(Record):
    """Milliseconds under the vendor's profiler, which adds some of its own."""

    convolutions: dict[str, int]
    """How many convolution kernels read each precision."""
    kinds: dict[str, Amount]
    blocks: dict[str, Amount]
    each: tuple[LayerTime, ...] = ()

    @classmethod
    def of(cls, layers: Sequence[Layer], precision: str, keep_each: bool) -> "LayerCosts":
        each = [
            LayerTime(
                name=layer.name,
                block=block,
                kind=FLOAT_FALLBACK if _falls_back(layer, precision) else layer.kind,
                precision=layer.precision,
                milliseconds=layer.milliseconds or 0,
            )
            for layer, block in zip(layers, _blocks(layers), strict=True)
        ]
        kinds: dict[str, float] = defaultdict(float)
        blocks: dict[str, float] = defaultdict(float)
        for layer in each:
            kinds[layer.kind] += layer.milliseconds
            blocks[layer.block] += layer.milliseconds
        return cls(
            convolutions=Counter(layer.precision for layer in layers if layer.kind == "convolution"),
            kinds=kinds,
            blocks=blocks,
            each=tuple(each) if keep_each else (),
        )

    @property
    def computes_in(self) -> str | None:
        """The precision of most convolutions."""
        return max(self.convolutions, key=self.convolutions.__getitem__, default=None)


def _falls_back(layer: Layer, precision: str) -> bool:
    wider = {"int8": ("fp16", "bf16", "fp32"), "fp16": ("fp32",)}.get(precision, ())
    return layer.kind == "convolution" and layer.precision in wider


def _blocks(layers: Sequence[Layer]) -> Iterator[str]:
    """The modules at the greatest depth that still gives a short list. A nameless kernel joins the one before."""
    paths = [tuple(found[1].split("/")[:-1]) if (found := NODE_PATH.search(layer.name)) else () for layer in layers]
    depths = range(1, max(map(len, paths), default=0) + 1)
    short = (depth for depth in depths if len({path[:depth] for path in paths if path}) <= MOST_BLOCKS)
    depth, block = max(short, default=1), UNNAMED
    for path in paths:
        block = "/".join(path[:depth]) or block
        yield block
