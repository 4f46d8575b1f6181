"""Networks as Darknet describes them: a list of layers, each reading earlier ones."""

from collections.abc import Sequence

from torch import Tensor, nn

from edgenet.models.detection.yolo import Detector, YoloLevel

IMAGE = -1


class Layers(nn.ModuleList):
    """`sources` holds the numbers of the layers that each one reads. Returns the results of `outputs`."""

    def __init__(self, layers: Sequence[nn.Module], sources: Sequence[Sequence[int]], outputs: Sequence[int]) -> None:
        super().__init__(layers)
        self.sources, self.outputs = sources, outputs
        self._last_reader = {source: number for number, read in enumerate(sources) for source in read}

    def forward(self, images: Tensor) -> list[Tensor]:
        results = {IMAGE: images}
        for number, (layer, sources) in enumerate(zip(self, self.sources, strict=True)):
            results[number] = layer(*(results[source] for source in sources))
            for source in set(sources).difference(self.outputs):
                if self._last_reader[source] == number:
                    del results[source]
        return [results[number] for number in self.outputs]


class DarknetClassifier(nn.Module):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)[0].flatten(1)


class DarknetDetector(Detector):
    def __init__(self, layers: Layers, levels: Sequence[YoloLevel], classes: int, bounded_sizes: bool) -> None:
        super().__init__(levels, classes, bounded_sizes)
        self.layers = layers

    def maps(self, images: Tensor) -> list[Tensor]:
        return self.layers(images)

    def output_layers(self) -> list[nn.Module]:
        return [self.layers[number - 1] for number in self.layers.outputs]
