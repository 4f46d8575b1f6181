"""Families whose names spell out their shape, such as cspdensenet-bc-100-12-g0.5 or polynet-3-6xpoly3-3."""

import re
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

from edgenet.errors import UsageError
from edgenet.models.architecture import CIFAR, IMAGENET, Architecture
from edgenet.models.densenet import DenseNet, DenseNetSpec
from edgenet.models.peleenet import PeleeNetSpec, peleenet
from edgenet.models.polynet import PolyNet, PolyNetSpec, Polynomial

CSP_OPTIONS = r"(?(csp)(?:-(?P<fusion>full|first|last))?(?:-g(?P<gamma>0\.\d+))?)"

DEFAULT_GAMMA = 0.25
MAX_GROWN_CHANNELS = 8000
DENSENETS = {
    121: DenseNetSpec((6, 12, 24, 16)),
    161: DenseNetSpec((6, 12, 36, 24), growth=48),
    169: DenseNetSpec((6, 12, 32, 32)),
    201: DenseNetSpec((6, 12, 48, 32)),
    264: DenseNetSpec((6, 12, 64, 48)),
}
# A bypass saves most and costs least in the early stages. Each is a multiple of 32 channels, as TensorRT's INT8 wants.
DEFAULT_CSPDENSENET = replace(DENSENETS[121], gamma=(0.5, 0.5, 0.375, 0.125))
DEFAULT_CSPDENSENET_SIZE = (192, 192)
"""A side that is no multiple of 32 loses rows in the pools."""
CIFAR_DENSENETS = ("-40-12", "-100-12", "-100-24", "-bc-100-12", "-bc-250-24", "-bc-190-40")
DENSENET_NAME = re.compile(
    r"(?P<csp>csp)?densenet(?:(?P<depth>\d{3})|(?P<bc>-bc)?-(?P<small_depth>\d{1,3})-(?P<growth>[1-9]\d{0,2}))?"
    + CSP_OPTIONS
)
DENSENET_NAMES = [
    "cspdensenet",
    *(f"{csp}densenet{shape}" for shape in (*DENSENETS, *CIFAR_DENSENETS) for csp in ("", "csp")),
]

PELEENET_NAME = re.compile(rf"(?P<se>se)?(?P<csp>csp)?peleenet{CSP_OPTIONS}(?P<swish>-swish)?")
PELEENET_NAMES = [
    *(form.format(csp) for form in ("{}peleenet", "{}peleenet-swish", "se{}peleenet-swish") for csp in ("", "csp")),
    "csppeleenet-g0.25",
    "csppeleenet-g0.75",
    *(f"csppeleenet-{fusion}-g{gamma}" for fusion in ("first", "last") for gamma in (0.25, 0.5, 0.75)),
]

POLYNOMIALS = {
    "ir": Polynomial("way", 1),
    **{f"{kind}{order}": Polynomial(kind, order) for kind in ("poly", "mpoly") for order in (2, 3)},  # type: ignore[arg-type]
    **{f"{order}way": Polynomial("way", order) for order in (2, 3)},
}
_POLYNOMIAL = f"(?:{'|'.join(POLYNOMIALS)})"
POLYNET_NAME = re.compile(
    rf"(?:ir|polynet)(?P<stages>(?:-[1-9]\d?(?:x{_POLYNOMIAL}(?:\+{_POLYNOMIAL})*)?){{3}})(?P<small>-cifar)?"
)
VERY_DEEP_POLYNET = "10x2way-20xpoly3+2way-10xpoly3+2way"
POLYNET_NAMES = [
    "ir-3-6-3",
    *(f"polynet-3-6x{name}-3" for name in POLYNOMIALS if name != "ir"),
    "ir-5-10-5",
    "polynet-6-12x3way+mpoly3+poly3-6",
    "polynet",
    "polynet-1x2way-2xpoly2-1xmpoly2-cifar",
]


def find(name: str) -> Architecture | None:
    if match := DENSENET_NAME.fullmatch(name):
        return _densenet(match)
    if match := PELEENET_NAME.fullmatch(name):
        spec = PeleeNetSpec(activation="swish" if match["swish"] else "leaky", squeeze_excite=bool(match["se"]))
        spec = replace(spec, **_csp_options(match, gamma=0.5, fusion="full"))
        return Architecture(name, partial(peleenet, spec), reconstructed=bool(match["csp"] or match["se"]))
    if name == "polynet":
        published = PolyNetSpec(_stages(VERY_DEEP_POLYNET), scales=(1.0, 0.7))
        preprocess = IMAGENET.model_copy(update={"size": (331, 331), "interpolation": "linear"})
        return Architecture(name, partial(PolyNet, published), preprocess)
    if match := POLYNET_NAME.fullmatch(name):
        create = partial(PolyNet, PolyNetSpec(_stages(match["stages"][1:]), small_images=bool(match["small"])))
        if match["small"]:
            return Architecture(name, create, CIFAR, classes=10)
        return Architecture(name, create, IMAGENET.model_copy(update={"size": (299, 299)}))
    return None


def _csp_options(match: re.Match[str], gamma: float, fusion: str) -> dict[str, Any]:
    if not match["csp"]:
        return {}
    if not 0.05 <= (gamma := float(match["gamma"] or gamma)) <= 0.9:
        raise UsageError(f"The gamma of {match[0]}, its share of bypassed channels, must be from 0.05 to 0.9.")
    return {"gamma": gamma, "fusion": match["fusion"] or fusion}


def _densenet(match: re.Match[str]) -> Architecture | None:
    options = _csp_options(match, gamma=DEFAULT_GAMMA, fusion="first")
    if match["small_depth"]:
        convolutions_per_step = 6 if match["bc"] else 3
        layers, spare = divmod(int(match["small_depth"]) - 4, convolutions_per_step)
        if spare or layers < 1:
            raise UsageError(f"The depth of {match[0]} must be {convolutions_per_step}n + 4, such as 40 or 100.")
        if 3 * layers * int(match["growth"]) > MAX_GROWN_CHANNELS:
            raise UsageError(f"{match[0]} is too large: its layers may add {MAX_GROWN_CHANNELS} channels in all.")
        spec = DenseNetSpec((layers,) * 3, int(match["growth"]), bool(match["bc"]), small_images=True, **options)
        converts = match["csp"] and match["bc"] and spec.fusion == "first"
        parent = f"densenet-bc-{match['small_depth']}-{match['growth']}" if converts else None
        return Architecture(match[0], partial(DenseNet, spec), CIFAR, classes=10, parent=parent)
    if (depth := int(match["depth"] or 121)) not in DENSENETS:
        return None
    is_default = match[0] in ("cspdensenet", "cspdensenet121")
    spec = DEFAULT_CSPDENSENET if is_default else replace(DENSENETS[depth], **options)
    hub_id = f"timm/densenet{depth}.tv_in1k" if spec.fusion == "first" and depth != 264 else None
    parent = f"densenet{depth}" if match["csp"] and spec.fusion == "first" else None
    hub_size = DEFAULT_CSPDENSENET_SIZE if is_default else None
    return Architecture(match[0], partial(DenseNet, spec), hub_id=hub_id, hub_size=hub_size, parent=parent)


def _stages(text: str) -> tuple[tuple[Polynomial, ...], ...]:
    """`6xpoly3+2way` is six modules that take those forms in turn, and `6` is six plain residual ones."""
    counts_and_forms = (stage.partition("x")[::2] for stage in text.split("-"))
    return tuple(
        tuple(POLYNOMIALS[form] for form in islice(cycle((forms or "ir").split("+")), int(count)))
        for count, forms in counts_and_forms
    )
