"""Published weights from the Hugging Face hub."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants

from edgenet.bundle.card import ModelCard
from edgenet.bundle.preprocess import Preprocess
from edgenet.errors import EdgenetError
from edgenet.importers.architectures import instantiate_or_parent, same_model
from edgenet.importers.source import Network, ResolvedSource
from edgenet.importers.timm_models import PREFIX, pretrained_timm, timm, timm_preprocess
from edgenet.importers.weight_files import read_weights

WEIGHTS_FILE = "model.safetensors"
PINNED_SHA256 = {
    "timm/densenet121.tv_in1k": "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    "timm/densenet201.tv_in1k": "0f5db56213cd09ba5b4c53ddcdab0ae1c9a11bbd8fc07f0da71b0c099b2fd971",
}
LONGEST_TIMEOUT = 86_400

# A timeout of years, set to mean no limit, overflows in the hub's HTTP client.
for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    setattr(constants, setting, min(getattr(constants, setting), LONGEST_TIMEOUT))


@dataclass(frozen=True)
class Publication:
    """What timm's configuration says of a set of weights."""

    hub_id: str
    arch: str
    preprocess: Preprocess
    classes: int
    labels: tuple[str, ...]
    wordnet_ids: tuple[str, ...]
    """Empty unless the weights are for ImageNet."""
    license: str | None
    kept_elsewhere: bool = False
    """timm lists the weights, and fetches them from another publisher's repository."""

    @classmethod
    def of(cls, hub_id: str, config: Mapping[str, Any]) -> "Publication":
        labels, ids = tuple(map(str, config.get("label_names") or ())), ()
        if not labels and (subset := timm().data.infer_imagenet_subset(dict(config))):
            info = timm().data.ImageNetInfo(subset)
            ids = tuple(info.label_names())
            labels = tuple(info.label_name_to_description(name).split(",")[0] for name in info.label_names())
        arch, preprocess = PREFIX + config["architecture"], timm_preprocess(config)
        return cls(hub_id, arch, preprocess, int(config["num_classes"]), labels, ids, config.get("license"))


def load_published(source: ResolvedSource) -> Network:
    published, architecture = source.published, source.require_architecture()
    assert published
    hub_id = published.hub_id
    if not published.classes:
        raise EdgenetError(
            f"{hub_id} has no classifier, only features. Choose weights that were fine-tuned on classes."
        )
    preprocess = published.preprocess
    if architecture.hub_size and hub_id == architecture.hub_id:
        preprocess = preprocess.model_copy(update={"size": architecture.hub_size})
    card = ModelCard(
        arch=architecture.name,
        task="classify",
        preprocess=source.options.preprocess(preprocess),
        labels=source.options.class_names(published.classes, published.labels, published.wordnet_ids),
        label_ids=published.wordnet_ids,
        origin="published" if published.wordnet_ids else "user",
        weights=hub_id,
        license=published.license,
    )
    if not same_model(architecture.name, published.arch):
        return instantiate_or_parent(architecture, read_weights(_download_weights(hub_id)), card, hub_id)
    name = hub_id.removeprefix("timm/") if published.kept_elsewhere else published.arch.removeprefix(PREFIX)
    file = None if published.kept_elsewhere else _download_weights(hub_id)
    return Network(pretrained_timm(name, published.classes, file).eval(), card)


def describe(hub_id: str) -> Publication:
    """From timm's own registry where that has the weights, and otherwise from the repository's config.json."""
    owner, _, name = hub_id.partition("/")
    if owner == "timm" and name in timm().list_pretrained() and (listed := timm().get_pretrained_cfg(name)):
        elsewhere = listed.hf_hub_id != hub_id or bool(listed.hf_hub_filename)
        return replace(Publication.of(hub_id, listed.to_dict()), kept_elsewhere=elsewhere)
    path = _download(hub_id, "config.json")
    try:
        config = json.loads(path.read_bytes())
        return Publication.of(hub_id, config.get("pretrained_cfg", {}) | config)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise EdgenetError(
            f"{hub_id} has no timm configuration to give its preprocessing. "
            "Download its weights, and give the file with --arch, --mean and --std."
        ) from error


def _download_weights(hub_id: str) -> Path:
    path = _download(hub_id, WEIGHTS_FILE)
    if hub_id in PINNED_SHA256 and hashlib.sha256(path.read_bytes()).hexdigest() != PINNED_SHA256[hub_id]:
        raise EdgenetError(f"{path.resolve()} is not the published file of {hub_id}. Delete it and try again.")
    return path


def _download(hub_id: str, name: str) -> Path:
    """The cached file if there is one, so that later builds need no network."""
    try:
        cached = huggingface_hub.try_to_load_from_cache(hub_id, name)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(hub_id, name))
    except Exception as error:  # HTTP, socket, validation and disk errors share no narrower base.
        raise EdgenetError(
            f"There is no file {hub_id}, and the Hugging Face hub gave no {name} under that name: "
            f"{str(error).strip().partition(chr(10))[0]} Check the name and the network, or give a local file."
        ) from error
