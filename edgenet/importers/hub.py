"""Published weights from the Hugging Face hub."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from timm.data import ImageNetInfo

from edgenet.errors import EdgenetError

WEIGHTS_FILE = "model.safetensors"


def download_weights(hub_id: str) -> Path:
    """The cached file if there is one, so that later builds need no network."""
    try:
        cached = try_to_load_from_cache(hub_id, WEIGHTS_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(hub_id, WEIGHTS_FILE))
    except Exception as error:  # HTTP, socket, validation and disk errors share no narrower base.
        raise EdgenetError(
            f"Cannot download {hub_id} from the Hugging Face hub: {str(error).splitlines()[0]} "
            "Check the name and the network, or give a local file with --weights."
        ) from error


def imagenet_classes() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The 1,000 short names, and their WordNet ids."""
    info = ImageNetInfo()
    ids = tuple(info.label_names())
    return tuple(info.label_name_to_description(wordnet_id).split(",")[0] for wordnet_id in ids), ids
