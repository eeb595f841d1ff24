"""Users' subclasses, written against release 0.1.0, still work. Do not adapt them to new code.

Every seed has a mean of 100, and a judge changes its answer once the mean passes its level.
"""

import json
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx

SEEDS = np.load(Path(__file__).parent / "released/0.1.0/x.npy")[:2]
# The release gives the result of `Model.gradient` no public name.
Slope = namedtuple("Slope", "scores gradient neuron_values")


def means(images):
    return images.mean(axis=(1, 2, 3))


def per_image(values):
    return np.reshape(values, (-1, 1, 1, 1))


def offsets(run):
    """The one amount by which all pixels of a finding have moved."""
    return [np.unique(change).item() for change in run.inputs() - run.seeds()]


class Judge(dx.Model):
    """Takes flat rows from 0 to 1."""

    input_shape = (64,)

    def __init__(self, level):
        super().__init__(f"judge {level}", preprocess="unit", output="logits")
        self.level = level

    def fingerprint(self):
        return str(self.level)

    def _forward(self, inputs):
        lead = 0.1 * (255 * self.arrange(inputs).mean(axis=1) - self.level)
        return np.column_stack([np.zeros(len(lead)), lead]), None


class OpenJudge(Judge):
    """Shows two neurons, the mean less 110 and less 150, and gives gradients."""

    differentiable = True

    def layers(self, granularity="channel"):
        return {"means": 2}

    def measure(self, inputs, granularity="channel", scaled=False):
        return self.scores(inputs), means(inputs)[:, None] - np.float32([110, 150])

    def gradient(self, inputs, objective):
        scores, neurons = self.measure(inputs)
        slope = 0.1 * objective.weights[:, 1]
        if objective.link == "softmax":
            bright = 1 / (1 + np.exp(-scores[:, 1]))
            slope = (slope - 0.1 * objective.weights[:, 0]) * bright * (1 - bright)
        chosen = neurons[:, :0]
        if objective.neurons is not None:
            chosen = np.take_along_axis(neurons, objective.neurons, axis=1)
            signs = np.where(chosen < objective.goals, 1, -1)
            slope = slope + (signs * objective.neuron_weights).sum(axis=1)
        gradient = np.ones_like(inputs) * per_image(slope) / 64
        return Slope(scores, gradient.astype(np.float32), chosen)


def judges(kind=OpenJudge):
    return [kind(125.5), kind(175)]


def explore(models, **options):
    return dx.explore(models, SEEDS, report=False, **options)


def test_a_model_that_only_runs():
    models = judges(Judge)
    np.testing.assert_allclose(models[0].scores(SEEDS), [[0, -2.55]] * 2, atol=1e-4)
    run = explore(models)
    assert offsets(run) == [26, 26] and [finding.outputs for finding in run] == [[1, 0]] * 2
    assert [model["hash"] for model in run.info["models"]] == ["125.5", "175"]
    assert run.model_names == ["judge 125.5", "judge 175"] and models[0].calls > 2
    assert dx.replay(run, judges(Judge)).confirmed == [0, 1]
    assert dx.replay(run, [Judge(170), Judge(175)]).agreed == [0, 1]
    with pytest.raises(dx.InputError, match="gradients"):
        explore(models, method="deepxplore")


@pytest.mark.parametrize("lambda2", [0, 0.1])
def test_a_model_with_neurons_and_gradients(lambda2):
    method = dx.DeepXplore(lambda2=lambda2, step=7, target=0)
    run = explore(judges(), method=method, criterion=dx.NeuronCoverage(scaled=False))
    assert offsets(run) == [28, 28] and [finding.iterations for finding in run] == [4, 4]
    for own in run.coverage["models"]:
        assert [own[key]["covered"] for key in ("seeds", "with_findings")] == [0, 1]
    assert dx.replay(run, judges()).confirmed == [0, 1]


def test_coverage_and_profile_of_such_a_model():
    images = np.concatenate([SEEDS, SEEDS + 20])
    coverage = dx.coverage(OpenJudge(125.5), images, dx.NeuronCoverage(scaled=False))
    assert (coverage.covered, coverage.total, coverage.uncovered) == (1, 2, {"means": [1]})
    profile = dx.profile(OpenJudge(125.5), images)
    np.testing.assert_allclose([profile.low, profile.high], [[-10, -50], [10, -30]])


class TopHalf(dx.Constraint):
    def project(self, seeds, inputs):
        inputs[:, 4:] = seeds[:, 4:]
        return inputs


@pytest.mark.parametrize("method", ["guided", "deepxplore", "random"])
def test_a_constraint_that_only_projects(method):
    # Random changes move the mean little, so the first judge is close to the seeds.
    models = [OpenJudge(103), OpenJudge(175)]
    method = dx.DeepXplore(target=0) if method == "deepxplore" else method
    run = explore(models, constraint=TopHalf(epsilon=60), method=method)
    change = run.inputs() - run.seeds()
    assert len(change) == 2 and not change[:, 4:].any() and np.abs(change).max() <= 60
    assert (means(run.inputs()) > 103).all()
    assert dx.replay(run, models, constraint=TopHalf(epsilon=60)).confirmed == [0, 1]
    assert list(dx.replay(run, models, constraint=TopHalf(epsilon=1)).problems) == [0, 1]


class Strides(dx.Constraint):
    """Each kind of move lands on an offset of its own, so a finding shows which was used."""

    name = "strides"

    def project(self, seeds, inputs):
        return inputs

    def step(self, seeds, inputs, gradient, size, rng):
        return self.limit(seeds, seeds + 31 + size)

    def reach(self, seeds, inputs, gradient, gain, pace, rng):
        move = super().reach(seeds, inputs, gradient, gain, pace, rng)
        return move._replace(inputs=self.limit(seeds, seeds + 50))

    def draw(self, seeds, inputs, rng):
        return seeds.copy()

    def mutate(self, seeds, inputs, rng):
        return self.limit(seeds, seeds + 60)

    def shrink(self, seeds, inputs, passes):
        best = inputs.copy()
        for offset in (30, 20):
            passed = passes(np.arange(len(seeds)), seeds + offset)
            best[passed] = seeds[passed] + offset
        return best


@pytest.mark.parametrize(
    ("kind", "method", "shrink", "offset"),
    [
        pytest.param(OpenJudge, dx.DeepXplore(step=9), False, 40, id="step"),
        pytest.param(OpenJudge, "guided", False, 50, id="reach"),
        pytest.param(Judge, "guided", False, 60, id="mutate"),
        pytest.param(OpenJudge, "guided", True, 30, id="shrink"),
    ],
)
def test_a_constraint_with_moves_of_its_own(kind, method, shrink, offset):
    run = explore(judges(kind), constraint=Strides(), method=method, shrink=shrink)
    assert offsets(run) == [offset] * 2
    assert dx.replay(run, judges(kind), constraint=Strides()).confirmed == [0, 1]


@dataclass(eq=False)
class Brighter(dx.Lighting):
    name = "brighter"

    def shifted(self, seeds, offsets):
        return super().shifted(seeds, np.maximum(offsets, 0))


def test_a_subclass_of_lighting():
    def dim(batch):
        return np.column_stack([means(batch), np.full(len(batch), 90.5)])

    # The first changes its answer at 26 levels brighter, and the second at 10 darker.
    models = [OpenJudge(125.5), dx.load_model(dim, preprocess="none", output="logits")]
    run = explore(models, constraint=Brighter(epsilon=40))
    assert offsets(run) == [26, 26]
    assert dx.replay(run, models, constraint=Brighter()).confirmed == [0, 1]
    darker = explore(models, constraint=dx.Lighting(epsilon=20))
    assert offsets(darker) == [-10, -10]
    assert list(dx.replay(darker, models, constraint=Brighter()).problems) == [0, 1]


class SureSplit(dx.Oracle):
    """One model says bright by more than 1, which is 10 levels, and another says dark."""

    def margin(self, scores):
        lead = scores[..., 1] - scores[..., 0]
        return np.minimum(lead.max(axis=0) - 1, -lead.min(axis=0))


class SureLabels(dx.Labels):
    def margin(self, scores):
        return super().margin(scores) - 2


@pytest.mark.parametrize("kind", [Judge, OpenJudge])
@pytest.mark.parametrize(("oracle", "offset"), [(SureSplit(), 36), (SureLabels(), 46)])
def test_an_oracle_for_classifiers(kind, oracle, offset):
    run = explore(judges(kind), oracle=oracle)
    assert offsets(run) == [offset] * 2
    assert dx.replay(run, judges(kind), oracle=oracle).confirmed == [0, 1]
    assert dx.replay(explore(judges(kind)), judges(kind), oracle=oracle).agreed == [0, 1]


class TwiceTolerant(dx.Tolerance):
    def margin(self, scores):
        return super().margin(scores) - self.tolerance


def test_a_subclass_of_tolerance():
    meters = [
        lambda batch: means(batch)[:, None],
        lambda batch: means(batch)[:, None].clip(max=120),
    ]
    models = [dx.load_model(own, preprocess="none", output="regression") for own in meters]
    run = explore(models, oracle=TwiceTolerant(5.25))
    assert offsets(run) == [31, 31] and [finding.outputs for finding in run] == [[131, 120]] * 2
    assert dx.replay(run, models, oracle=TwiceTolerant(5.25)).confirmed == [0, 1]
    assert dx.replay(run, models, oracle=TwiceTolerant(6)).agreed == [0, 1]


class Positive(dx.Criterion):
    def hits(self, values):
        return (values > 0).any(axis=0)


@dataclass(eq=False)
class BothSides(dx.Criterion):
    distance: float = 5
    name = "sides"

    @property
    def cells(self):
        return 2

    @property
    def rule(self):
        return f"neurons beyond {self.distance} on either side"

    def hits(self, values):
        return np.column_stack(
            [values.min(axis=0) < -self.distance, values.max(axis=0) > self.distance]
        )

    def goals(self):
        return np.array([-self.distance, self.distance])


@pytest.mark.parametrize(
    ("criterion", "name", "before", "after", "total"),
    [(Positive(), "custom", 0, 1, 2), (BothSides(), "sides", 2, 3, 4)],
)
def test_a_criterion(criterion, name, before, after, total):
    seeds, brighter = (dx.coverage(OpenJudge(125.5), own, criterion) for own in (SEEDS, SEEDS + 30))
    assert (seeds.criterion, seeds.covered, seeds.total) == (name, before, total)
    assert seeds.merge(brighter).covered == after and criterion.rule in seeds.definition
    run = explore(judges(), method=dx.DeepXplore(target=0), criterion=criterion)
    assert offsets(run) == [30, 30]
    counts = [
        [own[key]["covered"] for key in ("seeds", "with_findings")]
        for own in run.coverage["models"]
    ]
    assert counts == [[before, after]] * 2


class Ramps(dx.Dataset):
    name = "ramps"
    image_shape = (8, 8, 1)
    defaults = dx.Defaults(lambda2=0, step=9)
    stand_in = "two made-up images"

    def build_models(self, weights, model_set):
        return judges()

    def read_seeds(self, data, weights):
        return dx.load_seeds(data / "test.npy")

    def embedded_seeds(self, weights):
        return dx.load_seeds(SEEDS)

    def fetch(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "test.npy", SEEDS[:1] + 10)


RAMPS = Ramps()


def test_a_data_set_from_an_entry_point(cli, tmp_path, monkeypatch):
    package = tmp_path / "site/ramps-1.0.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: ramps\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(f"[deepxplore.datasets]\nramps = {__name__}:RAMPS\n")
    monkeypatch.syspath_prepend(package.parent)

    result = cli("run", "--dataset", "ramps", "--json", "--out", "embedded")
    assert json.loads(result.out)["counts"]["found"] == 2 and "two made-up images" in result.err
    assert offsets(dx.Run("embedded")) == [26, 26]
    cli("run", "--dataset", "ramps", "--method", "deepxplore", "-t", 0, "--out", "defaults")
    assert offsets(dx.Run("defaults")) == [27, 27]

    assert cli("fetch", "ramps").status == 0
    cli("light", 1, 0, 10, 1, 50, 0, "-t", 0, "--out", "fetched", dataset="ramps")
    assert offsets(dx.Run("fetched")) == [20]
    assert cli("replay", "embedded").status == cli("replay", "fetched").status == 0
