"""torch.export files, against the modules that they came from."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import deepxplore as dx
from helpers import shipped

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 8, 8, 3)).astype(np.float32)
MODEL = "models/model.json"


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.again, self.drop, self.head = nn.Tanh(), nn.Dropout(), nn.Linear(4, 3)
        self.scale = torch.tensor([1.0, 2, 3])

    def forward(self, image):
        pooled = self.again(self.features(image)).view(image.shape[0], 4, -1).mean(2)
        return (self.head(self.drop(self.again(pooled))) * self.scale).softmax(-1)


def net(seed=0):
    torch.manual_seed(seed)
    return Net().eval()


def export(module, path, rows=2, axes=None):
    program = torch.export.export(module, (torch.rand(rows, 3, 8, 8),), dynamic_shapes=[axes])
    torch.export.save(program, path)
    return path


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    return export(net(), tmp_path_factory.mktemp("exported") / "net.pt2", axes={0: Dim("rows")})


@pytest.mark.parametrize(
    ("rows", "axes"), [(1, None), (3, None), (2, {0: Dim.AUTO}), (4, {0: Dim("n", min=3, max=5)})]
)
def test_scores_neurons_and_gradients_are_the_modules(rows, axes):
    module = net()
    model = dx.load_model(export(module, "net.pt2", rows, axes), preprocess="unit")
    assert model.loaded.input_shape == (3, 8, 8)
    pixels = torch.tensor(IMAGES, requires_grad=True)
    inputs = pixels.permute(0, 3, 1, 2).contiguous() / 255
    expected = module(inputs)
    expected[:, 1].sum().backward()
    slope = model.gradients.of(IMAGES, dx.Objective(np.eye(3)[[1] * 7], link="softmax"))
    assert model.spec.output == "softmax"
    np.testing.assert_allclose(torch.tensor(slope.scores).softmax(1), expected.detach(), atol=1e-6)
    np.testing.assert_allclose(slope.gradient, pixels.grad, atol=1e-9)
    np.testing.assert_allclose(model.scores(IMAGES[:1]), slope.scores[:1], atol=1e-6)

    paths = ["features.0", "features.1", "features.2", "again", "again#2", "head"]
    assert list(model.neurons.layers()) == paths and list(model.neurons.convolutions()) == paths[:1]
    neurons = model.neurons.measure(IMAGES)[1]
    first = module.features[0](inputs).mean((2, 3)).detach()
    np.testing.assert_allclose(neurons[:, :4], first, atol=1e-6)
    eager = dx.load_model(module, preprocess="unit")
    np.testing.assert_allclose(neurons, eager.neurons.measure(IMAGES)[1], atol=1e-6)


def test_a_run_replays_and_ships_without_the_flag(ordinary, cli):
    other = net()
    other.head.bias.data += torch.tensor([0.0, 5, 0])
    np.save("seeds.npy", IMAGES.astype(np.uint8))
    words = [ordinary, export(other, "other.pt2"), "--seeds", "seeds.npy", "--preprocess", "unit"]
    assert (done := cli("run", *words, "--out", "run")).status == 0, done.err
    assert cli("replay", "run").status == 0
    model = dx.load_model("other.pt2", preprocess="unit")
    expected, recipe = model.scores(IMAGES), shipped(model, IMAGES)
    Path("other.pt2").unlink()
    np.testing.assert_array_equal(pickle.loads(recipe)("cpu").scores(IMAGES), expected)


def test_several_inputs_and_outputs_keep_their_names_and_types():
    class Two(nn.Module):
        def forward(self, Size, factor, *, target):
            return {"price": Size * factor + target, "parts": (Size.sum(), Size - 1)}

    example = (torch.rand(2, 2, dtype=torch.float64), 3), {"target": torch.ones(2, 1).long()}
    program = torch.export.export(Two(), *example)
    torch.export.save(program, "two.pt2")
    for source in ("two.pt2", program):
        adapter = dx.load_model(source).loaded.adapter
        assert adapter.inputs == {"Size": ((2,), np.float64), "target": ((1,), np.int64)}
        batch = {"Size": torch.arange(6.0).view(3, 2), "target": torch.tensor([[10], [20], [30]])}
        outputs = {name: tensor.tolist() for name, tensor in adapter.run(batch).outputs.items()}
        assert outputs == {
            "price": [[10, 13], [26, 29], [42, 45]],
            "parts.1": [[-1, 0], [1, 2], [3, 4]],
        }


def test_open_sides_keep_their_bounds_and_guards():
    class Branches(nn.Module):
        def forward(self, image):
            return image.mean((2, 3)) * (1 if image.shape[3] % 2 == 0 else -1)

    path = export(Branches(), "open.pt2", axes={2: Dim("height", min=4, max=16), 3: Dim.AUTO})
    model = dx.load_model(path, preprocess="none", output="regression")
    assert model.loaded.input_shape == (3, None, 8)
    np.testing.assert_allclose(model.scores(IMAGES[:, :5]), IMAGES[:, :5].mean((1, 2)), rtol=1e-5)
    with pytest.raises(dx.InputError, match="not exported for"):
        model.scores(IMAGES[:, :2])


class Marker:
    """Unpickling it leaves a file in the test's folder."""

    def __reduce__(self):
        return open, ("ran", "w")


CODE = "open('ran', 'w')"


def edited(path, edit):
    with zipfile.ZipFile(path) as archive:
        files = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
    files = {k: json.loads(data) if k.endswith(".json") else data for k, data in files.items()}
    edit(files)
    with zipfile.ZipFile("edited.pt2", "w") as archive:
        for name, data in files.items():
            archive.writestr(f"net/{name}", json.dumps(data) if name.endswith(".json") else data)
    return "edited.pt2"


def marker():
    torch.save(Marker(), "marker")
    return Path("marker").read_bytes()


def graph(files):
    return files[MODEL]["graph_module"]["graph"]


def payload(files, part):
    return next(iter(files[f"data/{part}/model_{part}_config.json"]["config"].values()))


def pickled_weight(files):
    payload(files, "weights")["use_pickle"] = True
    files[f"data/weights/{payload(files, 'weights')['path_name']}"] = marker()


def opaque_constant(files):
    payload(files, "constants").update(path_name="opaque_obj_0")
    files["data/constants/opaque_obj_0"] = pickle.dumps(Marker())


def shape(text):
    return lambda files: graph(files)["tensor_values"]["image"]["sizes"][0]["as_expr"].update(
        expr_str=text
    )


def operator(target):
    return lambda files: graph(files)["nodes"][1].update(target=target)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (pickled_weight, "pickled weights"),
        (opaque_constant, "pickled constants"),
        (lambda files: files.update({"data/weights/model.pt": marker()}), "pickled weights"),
        (shape(CODE), "shape expression"),
        (shape("Max('print(1)', Integer(1))"), "shape expression"),
        (shape("Symbol('s1').name"), "shape expression"),
        (operator("torch.load"), "operator"),
        (operator("_operator.call"), "operator"),
        (operator("torch.ops.aten.from_file.default"), "operator"),
        (operator("torch.ops.aten.save.default"), "operator"),
        (lambda files: graph(files)["inputs"][-1]["as_tensor"].update(name=f"x={CODE}"), "name"),
    ],
)
def test_what_could_run_code_is_refused(ordinary, edit, cause):
    with pytest.raises(dx.InputError, match=f"edited.pt2 holds.*{cause}.*--allow-code"):
        dx.load_model(edited(ordinary, edit))
    assert not Path("ran").exists()


def test_the_flag_allows_pickled_weights(ordinary):
    def edit(files):
        payload(files, "weights")["use_pickle"] = True
        torch.save(net().features[0].weight, "weight")
        files["data/weights/weight_0"] = Path("weight").read_bytes()

    model = dx.load_model(edited(ordinary, edit), preprocess="unit", allow_code=True)
    expected = dx.load_model(ordinary, preprocess="unit").scores(IMAGES)
    np.testing.assert_array_equal(model.scores(IMAGES), expected)


def test_what_a_run_does_not_need_is_never_opened(ordinary):
    def edit(files):
        files["data/sample_inputs/model.pt"] = marker()
        files[MODEL]["guards_code"] = [CODE]
        for value in graph(files)["tensor_values"].values():
            value["device"] = {"type": "cuda", "index": 0}

    model = dx.load_model(path := edited(ordinary, edit), preprocess="unit")
    assert np.isfinite(model.scores(IMAGES)).all() and not Path("ran").exists()
    with pytest.raises(Exception):  # noqa: B017  PyTorch's own loader opens it, and then fails.
        torch.export.load(path)
    assert Path("ran").exists()


def test_other_files_get_one_message():
    Path("text.pt2").write_text("no archive")
    torch.save(net().state_dict(), "weights.pt2")
    for name, cause in (("text", "cannot be read as a torch.export"), ("weights", "no exported")):
        with pytest.raises(dx.InputError, match=f"{name}.pt2.*{cause}"):
            dx.load_model(f"{name}.pt2")
