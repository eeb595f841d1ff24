"""Models to convert, nearly all trained by other people, with inputs for each purpose."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx

from .zoo import native
from .zoo.subjects import digits, photographs

_TIMM: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet18": ("resnet18.a1_in1k", {}),
    "mobilenet": ("mobilenetv3_small_100.lamb_in1k", {}),
    "vit": ("deit_tiny_patch16_224.fb_in1k", {"img_size": 128}),
}
_SIDE, _CALIBRATION, _SEEDS, _UNSEEN = 128, 32, 500, 1000


@dataclass
class Subject:
    """`known` has the inputs for calibration and then the seeds. `check` never gets `unseen`."""

    model: Any
    trained_by: str
    known: dx.Array
    unseen: dx.Array
    preprocess: str = "none"
    output: str | None = None
    published: tuple[Path, ...] = ()
    """The publisher's float and int8 TFLite files."""

    @property
    def seeds(self) -> dx.Array:
        return self.known[_CALIBRATION:]

    @property
    def calibration(self) -> dx.Array:
        return self.fed(self.known[:_CALIBRATION])

    def fed(self, inputs: dx.Array) -> dx.Array:
        """As the model and its copies take them."""
        if inputs.ndim < 4:
            return inputs
        scaled = native.scaled(inputs, self.preprocess)
        return native.channels_first(scaled) if hasattr(self.model, "forward") else scaled


def _split(inputs: dx.Array) -> tuple[dx.Array, dx.Array]:
    return inputs[: _CALIBRATION + _SEEDS], inputs[-_UNSEEN:]


def _photographs(data: Path, side: int) -> tuple[dx.Array, dx.Array]:
    known, unseen = (data / f"imagenet/{name}.zip" for name in ("seeds", "labelled"))
    return photographs(known, 200, side), photographs(unseen, 200, side)


def timm_model(name: str, data: Path, reference: Path) -> Subject:
    import timm

    published, options = _TIMM[name]
    model = timm.create_model(published, pretrained=True, **options).eval()
    return Subject(model, "timm", *_photographs(data, _SIDE), "torch")


def cifar(name: str, data: Path, reference: Path) -> Subject:
    import keras

    stem = reference / "peers/pretrainedResnet"
    model = keras.models.load_model(f"{stem}.h5", compile=False)
    files = Path(f"{stem}.tflite"), Path(f"{stem}_quant.tflite")
    return Subject(model, "MLPerf Tiny", *_photographs(data, 32), published=files)


def lenet(name: str, data: Path, reference: Path) -> Subject:
    model = dx.load_dataset("mnist").models(reference / "weights/mnist")[2].network
    return Subject(model, "DeepXplore's authors", *_split(digits(data, 2000)), "unit")


def _weights(path: Path) -> list[list[Any]]:
    """For each operator of a float TFLite file that has weights, its inputs that are constant."""
    import torch
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    constants = {
        index: torch.tensor(np.frombuffer(bytes(stored), np.float32).reshape(tensor.shape))
        for index, tensor in enumerate(graph.tensors)
        if (stored := model.buffers[tensor.buffer].data) is not None
        and tensor.type == schema.TensorType.FLOAT32
    }
    weights = [[constants[i] for i in step.inputs if i in constants] for step in graph.operators]
    return [found for found in weights if found]


def _linear(weight: Any, bias: Any) -> Any:
    import torch

    layer = torch.nn.Linear(*weight.shape[::-1])
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def lstm(name: str, data: Path, reference: Path) -> Subject:
    """The published file's weights in PyTorch. It reads a digit row by row."""
    import torch

    files = reference / "peers/trained_lstm.tflite", reference / "peers/trained_lstm_int8.tflite"
    gates, head = _weights(files[0])
    inputs, recurrent, bias = (torch.cat(gates[at : at + 4]) for at in (0, 4, 8))

    class Reader(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm = torch.nn.LSTM(28, recurrent.shape[1], batch_first=True)
            weights = zip(self.lstm.state_dict(), (inputs, recurrent, bias, 0 * bias), strict=True)
            self.lstm.load_state_dict(dict(weights))
            self.head = _linear(*head)

        def forward(self, rows: Any) -> Any:
            return self.head(self.lstm(rows)[0].flatten(1)).softmax(1)

    rows = digits(data, 2000)[..., 0].astype(np.float32) / 255
    return Subject(Reader().eval(), "TFLite Micro", *_split(rows), published=files)


def autoencoder(name: str, data: Path, reference: Path) -> Subject:
    """The published file's weights in PyTorch. Its recordings are not at hand, so the inputs are
    the spectra that it makes of random slopes, with noise.
    """
    import torch

    files = reference / "peers/ad01_fp32.tflite", reference / "peers/ad01_int8.tflite"
    layers = [part for pair in _weights(files[0]) for part in (_linear(*pair), torch.nn.ReLU())]
    random = np.random.default_rng(0)
    low, high = random.normal((-10, -45), 6, (2000, 2)).T
    spectra = native.run(files[0], np.tile(np.linspace(low, high, 128, axis=1), 5))
    inputs = (spectra + random.normal(0, 3, spectra.shape)).clip(-84, 14).astype(np.float32)
    model = torch.nn.Sequential(*layers[:-1]).eval()
    return Subject(model, "MLPerf Tiny", *_split(inputs), output="regression", published=files)


def trees(name: str, data: Path, reference: Path) -> Subject:
    """Nobody publishes such a model, so it is fitted here, on the numeric columns of Adult."""
    import pandas as pd
    from sklearn import ensemble

    table = pd.read_csv(data / "fairness/adult.data.gz", header=None, nrows=8000)
    rows, target = table[[0, 2, 4, 10, 11, 12]].to_numpy(np.float32), table[14] == " >50K"
    if name == "boosted-regressor":  # It predicts the age.
        model, rows, target = ensemble.GradientBoostingRegressor(), rows[:, 1:], rows[:, 0]
    elif name == "forest":
        model, target = ensemble.RandomForestClassifier(30, max_depth=8), target.astype(int)
    else:
        model, target = ensemble.GradientBoostingClassifier(), target.astype(int)
    model.set_params(random_state=0).fit(rows[2000:], target[2000:])
    output = "regression" if name == "boosted-regressor" else None
    return Subject(model, "this benchmark", *_split(rows[:2000]), output=output)
