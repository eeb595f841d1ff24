"""Files from the Hugging Face model hub, downloaded on first use."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import deepxplore as dx
from deepxplore import toolkit

VIT = "google/vit-base-patch16-224"
REVISIONS = {
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    VIT: "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
}


def read_hub_file(repository: str, name: str, read: Callable[[str], Any]) -> Any:
    """A copy in the cache that cannot be read is downloaded again."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = REVISIONS.get(repository)
    cached = try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        with suppress(Exception):
            return read(cached)
    toolkit.refuse_if_offline(f"{name} of {repository}")
    remedy = "Check the connection to huggingface.co, and try again."
    with toolkit.reading(f"{repository}/{name}", "a download", remedy):
        again = isinstance(cached, str)
        return read(hf_hub_download(repository, name, revision=revision, force_download=again))


def tensors(repository: str) -> dict[str, dx.Array]:
    from safetensors.numpy import load_file

    return read_hub_file(repository, "model.safetensors", load_file)


def class_names() -> list[str]:
    labels = read_hub_file(
        VIT, "config.json", lambda path: json.loads(Path(path).read_bytes())["id2label"]
    )
    return [labels[str(index)].partition(",")[0] for index in range(1000)]
