"""What is left of an MNIST run that is killed and resumed twenty times."""

import tempfile
from pathlib import Path

from samples.kills import kill_and_resume

from .common import Row, Setup


def run(setup: Setup) -> list[Row]:
    seeds = setup.size(2000)
    words = ["--dataset", "mnist", "--method", "deepxplore", "--constraint", "occlusion"]
    words += ["--max-seeds", str(seeds), *(["--weights", setup.weights] if setup.weights else [])]
    with tempfile.TemporaryDirectory() as folder:
        return [kill_and_resume(words, Path(folder, "run"), seeds, setup.size(20))]
