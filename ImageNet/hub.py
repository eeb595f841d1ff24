"""Files from the Hugging Face model hub, downloaded on first use."""

import json
from pathlib import Path

import deepxplore as dx
from deepxplore import toolkit

VIT = "google/vit-base-patch16-224"


def hub_file(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    toolkit.refuse_if_offline(f"{name} of {repository}")
    remedy = "Check the connection to huggingface.co, and try again."
    with toolkit.reading(f"{repository}/{name}", "a download", remedy):
        return Path(hf_hub_download(repository, name))


def tensors(repository: str) -> dict[str, dx.Array]:
    from safetensors.numpy import load_file

    path = hub_file(repository, "model.safetensors")
    with toolkit.reading(path, "weights", "Delete it, and it is downloaded again."):
        return load_file(path)


def class_names() -> list[str]:
    labels = json.loads(hub_file(VIT, "config.json").read_text("utf-8"))["id2label"]
    return [labels[str(index)].partition(",")[0] for index in range(1000)]
