"""Driving: three variants of NVIDIA's DAVE-2 steer from Udacity's camera frames."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import deepxplore as dx
from deepxplore import toolkit

from . import data as frames
from .scenes import draw_scenes


class Driving(dx.Dataset):
    name = "driving"
    model_count = 3
    defaults = dx.Defaults(
        window=(50, 50), patch=(10, 10), released_light_gain=500, released_scores="tangents"
    )
    published_yields = (1720 / 2000, 1866 / 2000, 1930 / 2000)
    why_yields_differ = "Our models learnt from other frames, and the authors' code does not clip"
    image_shape = frames.SHAPE
    stand_in = "generated road scenes"

    def build_models(self, weights: Path | None, model_set: str) -> list[dx.Model]:
        from .models import BUILDERS, OUTPUT_LAYERS

        networks = toolkit.load_networks(weights or Path(__file__).parent / "weights", BUILDERS)
        return [
            dx.load_model(
                network, preprocess="caffe", output="regression", exclude_layers=OUTPUT_LAYERS
            )
            for network in networks
        ]

    def read_seeds(self, data: Path, weights: Path | None) -> dx.Seeds:
        return frames.held_out_seeds(data)

    def embedded_seeds(self, weights: Path | None) -> dx.Seeds:
        return replace(toolkit.array_seeds(draw_scenes(100)), generated=True)

    def oracle(self, tolerance: float | None = None) -> dx.Oracle:
        return dx.Steering() if tolerance is None else dx.Steering(tolerance)

    def fetch(self, folder: Path) -> None:
        toolkit.download(frames.remote_files(), folder)

    def train(self, data: Path, out: Path, seed: int, epochs: int | None) -> Mapping[str, Any]:
        from .training import train

        return train(data, out, seed, epochs or 8)


DATASET = Driving()
