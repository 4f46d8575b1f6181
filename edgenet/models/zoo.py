"""Networks by name."""

import difflib
import re
from dataclasses import replace
from functools import partial

from edgenet.errors import UsageError
from edgenet.models.architecture import CIFAR, Architecture
from edgenet.models.densenet import DenseNet, DenseNetSpec
from edgenet.models.detection import zoo as detectors

DEFAULT_GAMMA = 0.25
DENSENETS = {
    121: DenseNetSpec((6, 12, 24, 16)),
    161: DenseNetSpec((6, 12, 36, 24), growth=48),
    169: DenseNetSpec((6, 12, 32, 32)),
    201: DenseNetSpec((6, 12, 48, 32)),
    264: DenseNetSpec((6, 12, 64, 48)),
}
CIFAR_DENSENETS = ("40-12", "100-12", "100-24", "bc-100-12", "bc-250-24", "bc-190-40")
ALIASES = {"cspdensenet": "cspdensenet121", "densenet": "densenet121"}
DENSENET_NAME = re.compile(
    r"(?P<csp>csp)?densenet(?:(?P<depth>\d{3})|(?P<bc>-bc)?-(?P<small_depth>\d{1,3})-(?P<growth>[1-9]\d{0,2}))"
    r"(?(csp)(?:-(?P<fusion>full|first|last))?(?:-g(?P<gamma>0\.\d+))?)"
)


def names() -> list[str]:
    densenets = [f"densenet{depth}" for depth in DENSENETS] + [f"densenet-{shape}" for shape in CIFAR_DENSENETS]
    return ["cspdensenet", *(prefix + name for name in densenets for prefix in ("", "csp")), *detectors.names()]


def find(name: str) -> Architecture:
    key = name.strip().lower()
    if (match := DENSENET_NAME.fullmatch(ALIASES.get(key, key))) and (found := _densenet(key, match)):
        return found
    if found := detectors.find(key):
        return found
    close = difflib.get_close_matches(key, names(), n=3)
    hint = f"Did you mean {' or '.join(close)}? " if close else ""
    raise UsageError(f"There is no network {name!r}. {hint}`edgenet models` lists them; timm's take the prefix timm:.")


def _densenet(name: str, match: re.Match[str]) -> Architecture | None:
    if match["depth"]:
        if (spec := DENSENETS.get(int(match["depth"]))) is None:
            return None
    else:
        convolutions_per_step = 6 if match["bc"] else 3
        layers, spare = divmod(int(match["small_depth"]) - 4, convolutions_per_step)
        if spare or layers < 1:
            raise UsageError(f"The depth of {name} must be {convolutions_per_step}n + 4, such as 40 or 100.")
        spec = DenseNetSpec((layers,) * 3, int(match["growth"]), bool(match["bc"]), small_images=True)
    if match["csp"]:
        spec = replace(spec, gamma=float(match["gamma"] or DEFAULT_GAMMA), fusion=match["fusion"] or "first")  # type: ignore[arg-type]
    if spec.small_images:
        return Architecture(name, partial(DenseNet, spec), CIFAR, classes=10)
    plain = f"densenet{match['depth']}"
    convertible = spec.fusion == "first"
    hub_id = f"timm/{plain}.tv_in1k" if convertible and plain != "densenet264" else None
    parent = plain if match["csp"] and convertible else None
    return Architecture(name, partial(DenseNet, spec), hub_id=hub_id, parent=parent)
