"""Costly models get few passes, and the answers stay right. Here tiny models count as costly."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

import deepxplore as dx
from deepxplore.models import runner


@pytest.fixture(autouse=True)
def costly(monkeypatch):
    monkeypatch.setattr(runner, "_COSTLY_VALUES", 0)


class Threshold(nn.Module):
    """Class 1 once the mean level leaves the range. It counts the inputs that it is given."""

    def __init__(self, low, high, width):
        super().__init__()
        self.low, self.high, self.work, self.seen = low, high, nn.Conv2d(1, width, 1), Counter()

    def forward(self, images):
        self.work(images)
        self.seen.update(image.detach().numpy().tobytes() for image in images)
        mean = images.mean(dim=(1, 2, 3))
        return torch.stack([0 * mean, torch.maximum(mean - self.high, self.low - mean)], dim=1)


def pictures(count=12):
    rng = np.random.default_rng(0)
    texture = rng.permuted(np.tile(np.repeat([-8, 8], 32), (count, 1)), axis=1)
    return (texture + 110 + np.arange(count)[:, None]).reshape(-1, 8, 8, 1).astype(np.uint8)


def explore(models, **options):
    options |= {"preprocess": "none", "output": "logits", "layout": "first", "report": False}
    return dx.explore([model.eval() for model in models], pictures(), **options)


@pytest.mark.parametrize(
    ("cheap", "dear"),
    [((60.5, 150.5), (50.5, 170.5)), ((20.5, 200.5), (90.5, 170.5)), ((-99, 999), (30.5, 160.5))],
)
def test_scanning_in_turn_finds_the_least_offset(cheap, dear):
    models = [Threshold(*dear, width=32), Threshold(*cheap, width=8)]
    run = explore(models)
    assert run.counts["found"] == 12 and dx.replay(run, models).ok
    for finding in run:
        mean = 110 + finding.seed
        least = min(abs(limit - mean) for limit in (*cheap, *dear)) + 0.5
        assert finding.distance["linf"] == least


def test_copies_that_switch_together_are_left_to_the_plain_scan():
    run = explore([Threshold(100.5, 150.5, 8), Threshold(100.5, 160.5, 8)])
    assert run.counts["found"] == 12
    assert all(150 < run.load(finding.file).mean() < 161 for finding in run)


def test_the_ledger_counts_every_pass_and_none_is_made_twice():
    models = [Threshold(50.5, 170.5, 32), Threshold(60.5, 150.5, 8)]
    phases = explore(models, criterion=None).info["phases"]
    assert {"loading", "examining", "screening", "search", "judging", "writing"} <= phases.keys()
    counted = Counter()
    for phase in phases.values():
        counted.update({name: sum(kinds.values()) for name, kinds in phase["passes"].items()})
    assert [*counted.values()] == [model.seen.total() for model in models]
    assert not phases["judging"]["passes"]
    repeated = {image for image, count in models[0].seen.items() if count > 1}
    assert repeated <= {seed.astype(np.float32).tobytes() for seed in pictures()}  # Examined.
    assert counted["Threshold (0)"] < counted["Threshold (1)"]


def test_a_model_is_not_remembered_outside_a_run():
    module = Threshold(50, 170, 8).eval()
    model = dx.load_model(module, preprocess="none", output="logits", layout="first")
    dx.explore([model], pictures(), report=False)
    before, module.high = model.scores(pictures()), 0
    assert (model.scores(pictures()) != before).any()


@pytest.mark.parametrize(("bias", "verdict"), [(0, "same"), (1, "broken")])
def test_a_fault_on_the_seeds_ends_the_hunt(bias, verdict):
    def network():
        torch.manual_seed(0)
        return nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4)).eval()

    copy = network()
    copy[0].bias.data += bias
    result = dx.check(network(), copy, pictures(), preprocess="unit", output="logits", report=False)
    assert result.verdict == verdict and result.run.complete
    assert bool(result.probes) == ("search" in result.run.info["phases"]) == (verdict == "same")
