"""Embeddings, masks and several outputs: by hand, and end to end against the native models."""

import json
import tracemalloc
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
import torch
from PIL import Image

import deepxplore as dx
from deepxplore.models.outputs import Head
from deepxplore.spec import Request
from deepxplore.toolkit import keras
from helpers import assert_refused
from test_report import browser, show  # noqa: F401

pytestmark = pytest.mark.slow

SEEDS = np.random.default_rng(0).integers(60, 190, (6, 8, 6, 3), np.uint8)
KINDS = {"label": "logits", "mask": "segmentation", "box": "regression", "code": "embedding"}
NAMES = ["road", "car", "<sky>", "tree"]


def one_input(*per_model):
    return np.array(per_model, np.float32).reshape(len(per_model), 1, -1)


@pytest.mark.parametrize(
    ("first", "second", "distance"),
    [
        ([3, 4], [4, 3], 1 - 24 / 25),
        ([3, 4], [300, 400], 0),
        ([1e-30, 0], [0, 1e30], 1),
        ([1, 0], [-2, 0], 2),
        ([0, 0], [1e-9, 0], 2),
        ([0, 0], [0, 0], 0),
    ],
)
def test_cosine_distances(first, second, distance):
    scores = one_input(first, second)
    assert dx.Cosine().gap(scores) == pytest.approx([distance], abs=1e-7)
    for tolerance in (0.039, 0.041, 1.9):
        assert (dx.Cosine(tolerance).margin(scores) > 0) == [distance > tolerance]


def test_the_dissenting_embedding_points_elsewhere_whatever_the_lengths():
    scores = one_input([100, 0], [1, 1], [1, 0])
    assert dx.Cosine().dissenter(scores, scores) == [1]


def test_a_cosine_direction_is_the_slope_of_the_chord():
    scores = np.random.default_rng(0).normal(size=(2, 1, 5))
    nudge = 1e-6 * np.random.default_rng(1).normal(size=scores.shape)

    def chord(both):
        first, second = (own / np.linalg.norm(own) for own in both)
        return np.linalg.norm(first - second)

    weights = dx.Cosine(0.5).directions(scores).weights(np.array([0])).swapaxes(0, 1)
    assert (weights * nudge).sum() == pytest.approx(chord(scores + nudge) - chord(scores), rel=1e-3)
    assert dx.Cosine().directions(scores[[0, 0]]).weights(np.array([0])).any()


def two_masks(leads):
    """100 pixels of class 0, of which the second model gives the first to class 1 by `leads`."""
    second = np.tile([2.0, 0], (100, 1))
    second[: len(leads)] = np.column_stack([np.zeros(len(leads)), leads])
    return one_input(np.tile([2.0, 0], (100, 1)), second)


@pytest.mark.parametrize(
    ("share", "leads", "margin"),
    [
        (0.05, [1] * 5, -2),
        (0.05, [1] * 5 + [0.25], 0.25),
        (0.05, [1] * 5 + [-0.25], -0.25),
        (0.05, [1] * 5 + [1e-6] * 50, 0),
        (0.29, [1] * 29, -2),
        (0.29, [1] * 30, 1),
        (0, [0.5], 0.5),
    ],
)
def test_more_than_the_share_of_pixels_must_differ_safely(share, leads, margin):
    oracle, scores = dx.Segmentation(share, (10, 10, 2)), two_masks(leads)
    assert oracle.margin(scores) == pytest.approx([margin], abs=1e-4)
    assert (oracle.margin(scores) > 0) == [margin > 0]


def test_a_replay_forgives_only_pixels_that_tie():
    oracle = dx.Segmentation(0.05, (10, 10, 2))
    listed = oracle.answers(two_masks([1] * 9 + [1e-6]))[:, 0].tolist()
    assert oracle.confirms(two_masks([1] * 9 + [-1e-6]), listed)
    assert not oracle.confirms(two_masks([1] * 9 + [-0.1]), listed)
    assert oracle.answer_text(listed[1], ["road", "car"]) == "90% road, 10% car"


def test_a_large_mask_costs_a_few_copies_of_its_scores():
    scores = np.random.default_rng(0).random((2, 2, 128 * 128 * 21), np.float32)
    head = Head("mask", "segmentation", (128, 128, 21))
    oracle = dx.PerOutput({"mask": dx.Segmentation()}).for_outputs([head])
    tracemalloc.start()
    oracle.margin(scores), oracle.support(scores), oracle.dissenter(scores, scores)
    oracle.directions(scores).weights(np.array([0, 3]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * scores.nbytes


def test_each_output_is_judged_by_its_own_oracle():
    heads = [Head("label", "logits", (2,)), Head("box", "regression", (2,))]
    oracle = dx.PerOutput({"box": dx.Tolerance(100), "label": dx.Labels()}).for_outputs(heads)
    first = [[1, 0, 0, 0]] * 5
    second = [[5, 0, 99, 0], [0, 1, 99, 0], [5, 0, 0, 101], [0, 1, 101, 0], [1, 0, 100.05, 0]]
    scores = np.array([first, second], np.float32)
    assert (oracle.margin(scores) > oracle.safety).tolist() == [False, True, True, True, False]
    differing = oracle.facts(scores)["differing_outputs"].tolist()
    assert differing[:4] == [[], ["label"], ["box"], ["label", "box"]]
    answer = oracle.answers(scores)[1, 1].tolist()
    assert oracle.answer_text(answer, ["cat", "dog"]) == "label: dog; box: [99, 0]"


def weights(noise):
    """For each output, a kernel on the colours of a pixel or on the whole image."""
    shapes = {"label": (144, 3), "mask": (3, 4), "box": (144, 2), "code": (144, 5)}
    rng, other = np.random.default_rng(1), np.random.default_rng(2)
    kernels = {
        name: rng.normal(size=s) + noise * other.normal(size=s) for name, s in shapes.items()
    }
    return {name: own.astype("float32") for name, own in kernels.items()}


def by_hand(images, noise):
    pixels = np.asarray(images, np.float32) / 127.5 - 1
    rows = pixels.reshape(len(pixels), -1)
    return {n: (pixels if n == "mask" else rows) @ own for n, own in weights(noise).items()}


def as_function(noise, names, form=dict):
    def model(batch):
        outputs = by_hand((batch + 1) * 127.5, noise)
        return form({name: outputs[name] for name in names})

    return model


def as_tuple(outputs):
    return tuple(outputs.values())


class Net(torch.nn.Module):
    def __init__(self, noise, names, form=dict):
        super().__init__()
        self.names, self.form = names, form
        self.kernels = torch.nn.ParameterDict(
            {n: torch.tensor(k) for n, k in weights(noise).items()}
        )
        self.mask = torch.nn.Conv2d(3, 4, 1, bias=False)
        self.mask.weight.data = self.kernels["mask"].data.T[..., None, None].contiguous()
        self.eval()

    def forward(self, x):
        rows = x.permute(0, 2, 3, 1).flatten(1)
        outputs = {n: self.mask(x) if n == "mask" else rows @ self.kernels[n] for n in self.names}
        return self.form(outputs)


def as_keras(noise, names):
    image, outputs = keras.Input((8, 6, 3)), {}
    for name in names:
        kernel = weights(noise)[name]
        layer = keras.layers.Dense(kernel.shape[1], use_bias=False, name=name)
        outputs[name] = layer(image if name == "mask" else keras.layers.Flatten()(image))
        layer.set_weights([kernel])
    return keras.Model(image, outputs)


def natively(model, image):
    batch = image[None].astype("float32") / 127.5 - 1
    if not isinstance(model, Net):
        outputs = model(batch)
        outputs = outputs if isinstance(outputs, dict) else {"": outputs}
        return {name: np.asarray(own)[0] for name, own in outputs.items()}
    outputs = model(torch.tensor(batch).permute(0, 3, 1, 2))
    outputs = outputs.values() if isinstance(outputs, dict) else outputs
    pairs = zip(model.names, outputs, strict=True)
    return {name: np.moveaxis(own.detach().numpy()[0], 0, -1) for name, own in pairs}


RULES = {
    "label": lambda a, b: a.argmax() != b.argmax(),
    "mask": lambda a, b: (a.argmax(-1) != b.argmax(-1)).mean() > 0.25,
    "box": lambda a, b: np.abs(a - b).max() > 2,
    "code": lambda a, b: 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.05,
}
TOLERANCES = {"mask": 0.25, "box": 2}


def assert_real(run, models, names, least=3):
    assert len(run.findings) >= least, run.counts
    for finding in run:
        image = np.asarray(Image.open(run.folder / finding.file))
        first, second = (natively(model, image) for model in models)
        differing = {name for name in names if RULES[name](first[name], second[name])}
        assert differing and differing == set(finding.extra.get("differing_outputs", names))
    assert dx.replay(run, models).ok


def explore(models, names, **options):
    options = {
        "constraint": dx.Linf(epsilon=40),
        "layout": ["first" if isinstance(model, Net) else "last" for model in models],
        "output": {name: KINDS[name] for name in names},
        "tolerance": {name: TOLERANCES[name] for name in names if name in TOLERANCES},
        **options,
    }
    return dx.explore(models, SEEDS, preprocess="tf", **options)


PAPER = dx.DeepXplore(lambda2=0, step=2)


@pytest.mark.parametrize(
    ("names", "method"),
    [
        (["mask"], "guided"),
        (["code"], "guided"),
        (list(KINDS), "guided"),
        (["code"], PAPER),
        (list(KINDS), PAPER),
    ],
)
def test_gradients_lead_to_real_findings(names, method):
    models = [Net(0, list(KINDS)), Net(0.1, list(KINDS)[::-1])]
    run = explore(models, names, method=method, shrink=False)
    assert_real(run, models, names)
    assert run.info["settings"]["oracle"]["name"] in ("segmentation", "cosine", "per-output")


def test_the_papers_method_parts_the_masks_of_models_that_read_other_colours():
    models = [Net(0, ["mask"]), Net(0, ["mask"])]
    for colour, model in enumerate(models):
        model.mask.weight.data = torch.zeros(4, 3, 1, 1)
        model.mask.weight.data[:, colour, 0, 0] = torch.tensor([-1, 1, -0.5, -0.2])
    grey = SEEDS[..., :1].repeat(3, axis=-1) // 2 + 100
    options = {"preprocess": "tf", "output": "segmentation", "tolerance": 0.25, "method": PAPER}
    assert_real(
        dx.explore(models, grey, constraint=dx.Linf(epsilon=60), **options), models, ["mask"]
    )


def test_keras_against_a_pytorch_tuple_in_another_order_and_layout():
    names = ["mask", "box", "code"]
    models = [Net(0.1, names[::-1], as_tuple), as_keras(0, names)]
    run = explore(models, names, output=[None, {name: KINDS[name] for name in names}], shrink=False)
    assert_real(run, models, names)


def test_a_mask_is_found_with_the_gradients_of_one_model():
    models = [Net(0, ["mask"]), as_function(0.1, ["mask"])]
    assert_real(explore(models, ["mask"], shrink=False), models, ["mask"])


def test_equal_models_agree_in_any_order_and_layout():
    names = list(KINDS)
    models = [as_function(0, names, as_tuple), Net(0, names[::-1], as_tuple)]
    output = [dict(zip("0123", KINDS.values(), strict=True)), None]
    run = dx.explore(models, SEEDS, preprocess="tf", output=output)
    assert (run.counts["not_found"], run.counts["seeds"]) == (6, 6)


class FirstValue(dx.Oracle):
    def margin(self, scores):
        return np.ptp(scores[..., 0], axis=0) - 1


def test_an_oracle_of_ones_own_for_one_output():
    names = ["label", "box"]
    models = [Net(0, names), Net(0.1, names)]
    run = explore(models, names, oracle={"box": FirstValue()}, tolerance=None, shrink=False)
    assert run.info["settings"]["oracle"]["oracles"] == {
        "label": {"name": "labels"},
        "box": {"name": "custom", "class": "FirstValue"},
    }
    assert run.findings and dx.replay(run, models, oracle={"box": FirstValue()}).ok
    with pytest.raises(dx.InputError, match="an oracle of your own"):
        dx.replay(run, models)
    assert Request(["a"], "b", oracle={"box": FirstValue()}).to_json() is None


def test_a_plan_keeps_its_oracles():
    plan = Request(["a"], "b", oracle={"name": dx.Cosine(0.2), "mask": dx.Segmentation(0.1)})
    again = Request(**json.loads(json.dumps(plan.to_json())))
    assert dx.resolve.parts.named_oracle(again, None) == plan.oracle


@pytest.fixture
def words():
    np.save("seeds.npy", SEEDS)
    Path("names.txt").write_text("\n".join(NAMES))
    Path("nets.py").write_text(
        "from test_several_outputs import KINDS, Net\n"
        "def old(): return Net(0, list(KINDS))\n"
        "def new(): return Net(0.1, list(KINDS)[::-1])\n"
    )
    output = ",".join(f"{name}={kind}" for name, kind in KINDS.items())
    text = "run nets.py:old nets.py:new --seeds seeds.npy --preprocess tf --class-names names.txt"
    return [*text.split(), "--output", output, "--out", "run"]


def test_the_command_line_resumes_replays_and_shows_masks(cli, words, show):  # noqa: F811
    search = ["--tolerance", "mask=0.22,box=9", "--constraint", "occlusion", "--batch-size", 2]
    assert cli(*words, *search, "--time-limit", "0.000001").status == 1
    assert not dx.Run("run").complete
    assert "differs in findings" in cli("resume", "run", "--allow-code").out
    assert cli("replay", "run", "--allow-code").status == 0
    run = dx.Run("run")
    assert run.oracle.oracles["mask"] == dx.Segmentation(0.22, (8, 6, 4))
    finding = next(own for own in run if "mask" in own.extra["differing_outputs"])
    masks = [by_hand(run.inputs([finding]), noise)["mask"][0].argmax(-1) for noise in (0, 0.1)]
    np.testing.assert_array_equal(run.oracle.split(finding.outputs)["mask"].answers, masks)

    card = show("run/report.html").locator(".card", has_text=f"#{finding.id} from")
    assert f"mask: {(masks[0] != masks[1]).mean():.1%} of the pixels differ" in card.inner_text()
    assert card.locator(".legend > span").all_inner_texts() == [NAMES[i] for i in np.unique(masks)]
    drawn = [
        np.asarray(Image.open(urlopen(image.get_attribute("src"))))
        for image in card.locator(".masks img").all()
    ]
    np.testing.assert_array_equal((drawn[0] != drawn[1]).any(axis=2), masks[0] != masks[1])
    np.testing.assert_array_equal(drawn[2][..., 0] == 0, masks[0] != masks[1])
    sheet = Image.open(next(Path("run").glob("*.png")))
    colours = {colour for _, colour in sheet.getcolors(2**24)}
    assert set(map(tuple, drawn[0].reshape(-1, 3))) <= colours


@pytest.mark.parametrize(
    ("tolerance", "message"),
    [
        ("2", "mask=T,box=T,code=T"),
        ("bbox=2", "'bbox'"),
        ("label=2", "output 'label'"),
        ("mask=5", "share of the pixels"),
        ("code=2", "cosine distance"),
        ("box=1,box=2", "its own name"),
        ("box=wide", "a number above 0"),
    ],
)
def test_a_bad_tolerance_is_refused(cli, words, tolerance, message):
    assert_refused(cli(*words, "--tolerance", tolerance), message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oracle": {"bbox": dx.Tolerance(2)}}, "'bbox'"),
        ({"oracle": {"box": 2}}, "needs an oracle"),
        ({"oracle": {"box": dx.Tolerance(2)}, "tolerance": {"box": 1}}, "Drop one"),
        ({"oracle": {"box": dx.Segmentation()}}, "known to be a segmentation"),
    ],
)
def test_a_bad_oracle_is_refused(options, message):
    models = [as_function(noise, ["label", "box"]) for noise in (0, 0.1)]
    with pytest.raises(dx.InputError, match=message):
        explore(models, ["label", "box"], **{"tolerance": None, **options})
