"""A plan's layers, from TensorRT-RTX's build log."""

import re

from edgenet.backends.session import Layer, LayerKind

KINDS: dict[str, LayerKind] = {
    **dict.fromkeys(("convolution", "correlation", "caskconv"), "convolution"),
    "pool": "pool",
    "concat": "concat",
    **dict.fromkeys(("reformat", "shuffle", "cast"), "reformat"),
    **dict.fromkeys(("pointwise", "elementwise", "scale", "activation", "kgen"), "pointwise"),
}
PRECISIONS = {"int8": "int8", "half": "fp16", "fp16": "fp16", "float": "fp32", "fp32": "fp32"}
# Generated kernels spell out what they do. These only copy, change type or layout, or requantise.
REFORMATTING_KERNEL = re.compile(r"__myl_(Move|Cast|Tran|Resh|Slic|Conc|(CastMul)?(Mul)?MinMaxRounCast)+_")


def layers_in_log(listing: str) -> list[Layer]:
    pattern = r"^Name: (.*?), LayerType: (.*?), Inputs: (.*?), Constants: .*, Metadata: ?(.*)$"
    return [
        _layer(name, kind, found[1], metadata)
        for name, kind, inputs, metadata in re.findall(pattern, listing, re.MULTILINE)
        if (found := re.search(r"Datatype: (\w+)", inputs))
    ]


def _layer(name: str, layer_type: str, datatype: str, metadata: str) -> Layer:
    kind: LayerKind = next((kind for word, kind in KINDS.items() if word in layer_type.lower()), "other")
    if generated := REFORMATTING_KERNEL.match(name):
        kind = "concat" if "Conc" in generated[0] and "Tran" not in generated[0] else "reformat"
    nodes = re.findall(r"\[ONNX Layer: (.*?)\]", metadata)
    precision = PRECISIONS.get(datatype.lower(), datatype.lower())
    return Layer(f"{name} [{', '.join(nodes)}]" if nodes else name, kind, precision)
