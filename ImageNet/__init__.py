"""ImageNet: three pretrained classifiers on photographs."""

from pathlib import Path

import deepxplore as dx
from deepxplore import toolkit

from . import data as photographs


class ImageNet(dx.Dataset):
    name = "imagenet"
    model_count = 3
    defaults = dx.Defaults(
        window=(50, 50), patch=(10, 10), released_light_gain=10_000, released_scores="probabilities"
    )
    published_yields = (1969 / 2000, 1976 / 2000, 1996 / 2000)
    why_yields_differ = "The authors' code does not clip its images"
    image_shape = photographs.SHAPE
    model_sets = ("paper", "hub", "modern")
    stand_in = "photographs that scikit-image and scikit-learn ship"

    def build_models(self, weights: Path | None, model_set: str) -> list[dx.Model]:
        from .models import hub_models, modern_models, paper_models

        if model_set == "paper":
            return paper_models(weights)
        if weights is not None:
            raise dx.InputError(
                f"The {model_set} ImageNet models come from the model hub. Leave out --weights, "
                "or --models."
            )
        return hub_models() if model_set == "hub" else modern_models()

    def read_seeds(self, data: Path, weights: Path | None) -> dx.Seeds:
        return photographs.read_photographs(data)

    def embedded_seeds(self, weights: Path | None) -> dx.Seeds:
        return photographs.embedded()

    def fetch(self, folder: Path) -> None:
        toolkit.download(photographs.remote_files(), folder)


DATASET = ImageNet()
