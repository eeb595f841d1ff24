"""A model is run as its owner runs it, and examined before anything rests on its answers."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import deepxplore as dx
from helpers import assert_refused, brightness_judge, keras, linear, ramps


def judge(level):
    return lambda batch: np.column_stack([np.full(len(batch), level), batch.mean(axis=(1, 2, 3))])


def torch_judge(level, weights=(1, 0, 0)):
    convolution = torch.nn.Conv2d(3, 2, 1)
    convolution.weight.data = torch.tensor([(0.0, 0, 0), weights])[..., None, None]
    convolution.bias.data = torch.tensor([level, 0.0])
    pool = torch.nn.AdaptiveAvgPool2d(1)
    return torch.nn.Sequential(convolution, pool, torch.nn.Flatten()).eval()


def colour_ramps():
    seeds = ramps().repeat(3, axis=-1)
    seeds[..., 2] //= 2
    return seeds


def halve(batch):
    batch /= 2
    return batch


def swap_channels(batch):
    batch[..., [0, 2]] = batch[..., [2, 0]]
    return batch


@pytest.mark.parametrize("make", [judge, torch_judge, lambda n: brightness_judge(n, (8, 8, 3))])
@pytest.mark.parametrize("method", ["guided", "random"])
def test_preprocessing_in_place_changes_nothing(make, method):
    models, options = [make(60.5), make(85)], {"method": method, "output": "logits"}
    for in_place, plain in ((halve, lambda x: x / 2), (swap_channels, lambda x: x[..., ::-1])):
        first, second = (
            dx.explore(models, colour_ramps(), preprocess=own, report=False, **options)
            for own in (in_place, plain)
        )
        assert first.counts == second.counts and (first.inputs() == second.inputs()).all()
        assert (first.seeds() == colour_ramps()[[finding.seed for finding in first]]).all()
        assert first.counts["found"] or in_place is swap_channels


def test_a_module_that_works_in_place_leaves_our_batch_and_its_own_layers_intact():
    module = torch.nn.Sequential(torch.nn.ReLU(True), torch.nn.Linear(2, 2), torch.nn.ReLU(True))
    module[1].weight.data, module[1].bias.data = torch.tensor([[1.0, 0], [-1, 0]]), torch.zeros(2)
    model, rows = dx.load_model(module.eval()), np.float32([[3, -4]])
    assert model.neurons.measure(rows)[1].tolist() == [[3, 0, 3, -3, 3, 0]]
    assert model.gradients.of(rows, dx.Objective(np.ones((1, 2)))).gradient.tolist() == [[1, 0]]
    assert rows.tolist() == [[3, -4]] and list(model.neurons.layers()) == ["0", "1", "2"]


def late_judges(kind):
    """Say 1 once a Unix time has passed 30 and 50 seconds into the hour."""
    start = 1_700_000_000
    for second in (30.5, 50.5):
        if kind == "function":
            yield lambda rows, t=start + second: np.column_stack([rows[:, 1] * 0, rows[:, 0] - t])
        elif kind == "preprocessed":
            network = linear([[0, 1], [0, 0]], [0, -second])
            yield dx.load_model(network, preprocess=lambda rows: rows - [start, 0], output="logits")
        elif kind == "torch":
            module = torch.nn.Linear(2, 2).double().eval()
            module.weight.data = torch.tensor([[0, 0], [1, 0]], dtype=torch.float64)
            module.bias.data = torch.tensor([0, -start - second], dtype=torch.float64)
            yield module
        else:
            dense = keras.layers.Dense(2, dtype="float64")
            network = keras.Sequential([keras.Input((2,), dtype="float64"), dense])
            network.set_weights([np.array([[0, 1.0], [0, 0]]), np.array([0, -start - second])])
            yield network


@pytest.mark.parametrize("kind", ["function", "preprocessed", "torch", "keras"])
def test_unix_times_reach_a_float64_model_exactly(kind):
    rows = np.column_stack([1_700_000_000 + np.arange(80), np.arange(80) % 2])
    run = dx.explore(list(late_judges(kind)), rows, output="logits", report=False)
    seconds = run.inputs()[:, 0] - 1_700_000_000
    assert run.counts["already_disagreed"] == 20 and len(seconds) > 30
    assert ((seconds > 30.5) & (seconds < 50.5)).all()


def test_a_function_that_needs_float32_still_gets_it():
    module = torch.nn.Linear(2, 2).eval()
    rows = np.random.default_rng(0).normal(size=(5, 2))
    model = dx.load_model(lambda batch: module(torch.from_numpy(batch)))
    expected = module(torch.tensor(rows).float()).detach()
    np.testing.assert_allclose(model.scores(rows), expected, atol=1e-6)


@pytest.mark.parametrize("trouble", ["random", "stateful", "dropout"])
def test_a_model_that_does_not_repeat_its_answers_is_named_before_the_search(trouble):
    rng, memory = np.random.default_rng(0), [0]

    def fickle(batch):
        memory[0] = batch.mean() + memory[0] / 2
        return judge(125)(batch + (rng.normal(0, 1) if trouble == "random" else memory[0]))

    if trouble == "dropout":
        pixels = keras.Input((8, 8, 1))
        dropped = keras.layers.Lambda(lambda x: keras.random.dropout(x, 0.5, seed=generator))
        generator = keras.random.SeedGenerator(0)
        fickle = keras.Model(pixels, brightness_judge(125)(dropped(pixels)), name="fickle")
    with pytest.raises(dx.InputError, match="fickle answers differently"):
        dx.explore([judge(175), fickle], ramps(), preprocess="none", output="logits")
    assert not Path("generated_inputs").exists()


def test_a_module_that_depends_on_its_batch_is_judged_alone():
    class Centred(torch.nn.Module):
        def forward(self, rows):
            return rows - rows.mean(dim=0).flip(0)

    rows = np.random.default_rng(0).normal(size=(20, 2))
    module, other = Centred().eval(), lambda batch: batch + np.array([0.5, 0])
    run = dx.explore([module, other], rows, output="logits")
    assert "in a batch than alone" in " ".join(run.info["notes"]) and run.findings
    for row in run.inputs():
        assert module(torch.tensor(row[None])).argmax() != other(row[None]).argmax()


@pytest.mark.parametrize("wrong", [lambda x: x.mean(), lambda x: x.mean(axis=(0, 2)).T, str])
def test_a_row_per_input_is_needed(wrong):
    with pytest.raises(dx.InputError, match="a row of numbers per input"):
        dx.explore([wrong, judge(175)], ramps(), preprocess="none")


@pytest.fixture
def photos():
    Path("photos").mkdir()
    rng = np.random.default_rng(0)
    for number in range(4):
        Image.fromarray(rng.integers(60, 140, (30, 40, 3), np.uint8)).save(f"photos/{number}.png")
    return "photos"


def test_a_module_runs_at_the_given_size_or_at_that_of_the_files(photos):
    models = [torch_judge(125.5), torch_judge(175)]
    run = dx.explore(models, photos, preprocess="none")
    assert run.space.shape == (30, 40, 3) and "30x40 pixels" in " ".join(run.info["notes"])
    run = dx.explore(models, photos, preprocess="none", input_size=(12, 16))
    assert run.inputs().shape == (4, 12, 16, 3) and "--input-size" not in str(run.info["notes"])


def test_models_of_different_sizes_compare_as_pillow_would_resize(cli, photos):
    sizes, levels = (8, 20), (125.5, 175)
    networks = [brightness_judge(n, (side, side, 3)) for n, side in zip(levels, sizes, strict=True)]
    for network, name in zip(networks, "ab", strict=True):
        network.save(f"{name}.keras")
    Path("names.txt").write_text("dark\r\nhell, grün\r\n", "utf-8-sig")
    words = [
        "run",
        "a.keras",
        "b.keras",
        "--seeds",
        photos,
        "--preprocess",
        "none",
        "--class-names",
    ]
    options = "--constraint", "linf", "--epsilon", 40, "--out", "run"
    assert cli(*words, "names.txt", *options).status == cli("replay", "run").status == 0
    run = dx.Run("run")
    assert len(run.findings) == 4 and run.domain["class_names"] == ["dark", "hell, grün"]
    assert [own["preprocessing"]["size"] for own in run.info["models"]] == [[8, 8], [20, 20]]
    for finding in run:
        with Image.open(run.folder / finding.file) as image:
            small, whole = np.array(image.resize((8, 8), Image.BILINEAR)), np.array(image)
        assert small.mean() > 125.5 and whole.mean() < 175 and whole.shape == (20, 20, 3)
    Path("three.json").write_text('{"0": "a", "1": "b", "2": "c"}')
    assert_refused(cli(*words, "three.json"), "three.json has 3 names", "2 classes")


def test_the_gradient_goes_through_resize_crop_and_scaling():
    rng = np.random.default_rng(0)
    own = dx.Preprocessing(2, (1, 2, 3), (4, 5, 6), True, (4, 4), 6, "bicubic")
    model = dx.load_model(linear(rng.normal(size=(48, 1)), [0], shape=(4, 4, 3)), preprocess=own)
    images, change = rng.uniform(50, 200, (2, 2, 9, 12, 3)).astype("float32")
    gradient = model.gradients.of(images, dx.Objective(np.ones((2, 1)))).gradient
    gain = (model.scores(images + change) - model.scores(images))[:, 0]
    np.testing.assert_allclose((gradient * change).sum(axis=(1, 2, 3)), gain, rtol=1e-3)


def test_the_layout_can_be_said():
    images = np.random.default_rng(0).random((2, 4, 4, 3), np.float32)
    model = dx.load_model(torch.nn.Flatten().eval(), output="regression", layout="first")
    np.testing.assert_array_equal(model.scores(images), np.moveaxis(images, 3, 1).reshape(2, -1))


@pytest.mark.parametrize("method", ["guided", "deepxplore", "fuzz", "random", "topk-maxplore"])
def test_every_method_runs_on_modules_and_leaves_them_as_they_were(method):
    class Viewer(torch.nn.Module):
        def __init__(self, level):
            super().__init__()
            self.judge, self.unused = torch_judge(level), torch.nn.Dropout()

        def forward(self, images):
            same = images.view(len(images), -1).view(images.shape)  # Needs contiguous memory.
            return (self.judge(same) / 10).softmax(dim=1)

    models = [Viewer(level).eval() for level in (125.5, 175)]
    before = [own.clone() for own in models[0].parameters()]
    method = dx.DeepXplore(target=0) if method == "deepxplore" else method
    run = dx.explore(models, colour_ramps(), preprocess="none", method=method, report=False)
    assert run.findings and "judge.0" in run.coverage["models"][0]["seeds"]["layers"]
    assert dx.replay(run, models[: len(run.model_names)]).ok
    for old, new in zip(before, models[0].parameters(), strict=True):
        assert torch.equal(old, new) and new.grad is None and new.requires_grad
    assert not any(own._forward_hooks for own in models[0].modules())
