"""`check` on sound and faulty copies of DETR, and of a tiny detector of YOLO's kind."""

import copy
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

import deepxplore as dx
from samples import detectors as make

from .common import Row, Setup, measure_process

DETR = "facebook/detr-resnet-50"
_SWAPPED, _CENTRES, _UNITS = "x and y swapped", "centres and sizes", "normalised"
_LETTERBOX, _OFFSET = "Letterbox against stretch", "offset by +1"


class Case(NamedTuple):
    """`cause` is what the verdict's cause or layer must hold. A sound copy has none."""

    name: str
    source: Any
    copy: Callable[[], Any]
    cause: str = ""
    options: dict[str, Any] | None = None

    def check(self, photos: Path, out: Path, **options: Any) -> dx.Check:
        options |= {"output": "detection"} if isinstance(self.source, make.Yolo) else {}
        return dx.check(self.source, self.copy(), photos, out=out, **options, **self.options or {})


def yolo_cases(model: make.Yolo, folder: Path, photos: Path) -> Iterator[Case]:
    def onnx(ending: str, network: Any = model, name: str = "") -> Path:
        return make.export(
            make.Changed(network, make.ENDINGS[ending]), folder / f"y{name}{ending}.onnx"
        )

    def spoilt(change: Callable[[Any], Any]) -> Path:
        change(other := copy.deepcopy(model))
        return onnx("", other, "spoilt")

    owner = make.pipeline(model)
    for ending in ("", "reordered", "transposed", "objectness", "with-suppression"):
        yield Case(f"onnx {ending}".strip(), owner, lambda x=ending: onnx(x))  # type: ignore[misc]
    yield Case("onnx of the module", model, lambda: onnx(""))
    yield Case("function reordered", owner, lambda: make.pipeline(model, "reordered"))
    yield Case("tflite", owner, lambda: make.as_tflite(model, folder / "y.tflite"))
    yield Case(
        "tflite post-processing",
        owner,
        lambda: make.as_tflite(model, folder / "p.tflite", post_processing=True),
    )
    convolutions = {"op_types_to_quantize": ["Conv"], "per_channel": True}
    yield Case("int8", model, lambda: make.quantised(onnx(""), photos, **convolutions))
    yield Case(
        "int8 from the file on",
        owner,
        lambda: make.quantised(onnx("split"), photos, **convolutions),
    )
    yield Case("int8 scores", model, lambda: make.quantised(onnx(""), photos), "flattens")
    in_the_file = {
        "swapped": _SWAPPED,
        "corners": _CENTRES,
        "normalised": _UNITS,
        "offset": _OFFSET,
    }
    for ending, cause in in_the_file.items():
        yield Case(f"onnx {ending}", owner, lambda x=ending: onnx(x), cause)  # type: ignore[misc]
    yield Case("onnx stretched", owner, lambda: onnx(""), _LETTERBOX, {"boxes": "stretch"})
    yield Case(
        "onnx kernel",
        model,
        lambda: spoilt(lambda m: m.body[9].weight.copy_(m.body[9].weight.mT.clone())),
        "body.9|body.1",
    )
    yield Case(
        "onnx epsilon",
        model,
        lambda: spoilt(lambda m: setattr(m.body[4], "eps", 0.05)),
        "body.4|body.3|body.5",
    )
    for fault, cause in {
        "swapped": _SWAPPED,
        "centres": _CENTRES,
        "normalised": _UNITS,
        "offset": _OFFSET,
        "padding": "padding of the letterbox",
        "padded-read-as-stretched": _LETTERBOX,
        "stretched-read-as-padded": _LETTERBOX,
        "stretched": _LETTERBOX,
        "not-scaled-back": "not scaled back",
        "no-suppression": "Another suppression",
        "loose-suppression": "Another suppression",
        "bgr": "BGR",
    }.items():
        yield Case(f"function {fault}", owner, lambda x=fault: make.pipeline(model, x), cause)  # type: ignore[misc]


class _Detr(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Any) -> Any:
        outputs = self.model(pixel_values=images)
        return outputs.logits, outputs.pred_boxes


def detr_cases(name: str, folder: Path) -> Iterator[Case]:
    """Its processor is made to give a shorter side of 400 pixels, so that a pass is quick."""
    import transformers
    from onnxruntime import quantization

    model = transformers.AutoModelForObjectDetection.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(
        name, size={"shortest_edge": 400, "longest_edge": 666}
    )
    for part in (model, processor):
        part.save_pretrained(source := folder / "detr")

    def onnx(
        change: Callable[..., Any] = lambda *x: x, network: Any = model, *, free: bool = True
    ) -> Path:
        axes = {"pixel_values": {2: "height", 3: "width"}} if free else None
        names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
        changed = make.Changed(_Detr(network), lambda outputs: change(*outputs))
        return make.export(
            changed, folder / "d.onnx", torch.rand(1, 3, 384, 512), dynamic_axes=axes, **names
        )

    def int8() -> Path:
        options = {"op_types_to_quantize": ["MatMul"], "per_channel": True}
        quantization.quantize_dynamic(onnx(), folder / "q.onnx", **options)
        return folder / "q.onnx"

    def spoilt() -> Path:
        other = copy.deepcopy(model)
        other.model.decoder.layers[3].final_layer_norm.eps = 0.5
        return onnx(network=other)

    @cache
    def outputs(pixels: bytes, shape: tuple[int, ...]) -> Any:
        with torch.no_grad():
            photo = Image.fromarray(np.frombuffer(pixels, np.uint8).reshape(shape))
            return model(**processor(images=photo, return_tensors="pt"))

    def function(fault: str) -> Callable[[Any], Any]:
        def detect(photos: Any) -> Any:
            photo, size = photos[0], photos.shape[1:3]
            if fault == "padding":
                margins = [((max(size) - x) // 2, (max(size) - x + 1) // 2) for x in size]
                photo, size = np.pad(photo, [*margins, (0, 0)]), (max(size),) * 2
            size = {"sides": size[::-1], "normalised": (1, 1)}.get(fault, size)
            result = outputs(photo.tobytes(), photo.shape)
            [found] = processor.post_process_object_detection(result, 0.1, [size])
            if fault == "suppression":
                kept = make.torchvision.ops.nms(found["boxes"], found["scores"], 0.3)
                found = {key: values[kept] for key, values in found.items()}
            return [found]

        return detect

    def corners(boxes: Any) -> Any:
        return torch.cat(
            [boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], 2
        )

    yield Case("onnx", source, onnx)
    yield Case("onnx of one size", source, lambda: onnx(free=False))
    yield Case("onnx reordered", source, lambda: onnx(lambda a, b: (a.flip(1), b.flip(1))))
    yield Case("int8", source, int8)
    yield Case("function", source, lambda: function(""))
    yield Case(
        "onnx swapped", source, lambda: onnx(lambda a, b: (a, b[..., [1, 0, 3, 2]])), _SWAPPED
    )
    yield Case("onnx corners", source, lambda: onnx(lambda a, b: (a, corners(b))), _CENTRES)
    yield Case(
        "onnx pixels",
        source,
        lambda: onnx(lambda a, b: (a, b * torch.tensor([512, 384] * 2)), free=False),
        _UNITS,
    )
    shifted = torch.tensor([90, *range(90), 91])
    yield Case("onnx offset", source, lambda: onnx(lambda a, b: (a[..., shifted], b)), _OFFSET)
    yield Case("onnx epsilon", source, spoilt, "decoder.layers.3")
    yield Case("function normalised", source, lambda: function("normalised"), _UNITS)
    yield Case("function sides swapped", source, lambda: function("sides"), "swapped")
    yield Case("function padding", source, lambda: function("padding"), "padding of the letterbox")
    yield Case(
        "function suppression", source, lambda: function("suppression"), "Another suppression"
    )


def is_right(case: Case, result: dx.Check) -> bool:
    if not case.cause:
        return result.verdict in ("same", "rounding", "lossy")
    said = f"{result.cause} {result.layer}"
    return result.verdict == "broken" and any(word in said for word in case.cause.split("|"))


_BARE = """
import sys, time, onnxruntime, torch, transformers
from pathlib import Path
from PIL import Image
name, file, photos = sys.argv[1:]
model = transformers.AutoModelForObjectDetection.from_pretrained(name)
processor = transformers.AutoImageProcessor.from_pretrained(name)
session, began = onnxruntime.InferenceSession(file), time.perf_counter()
images = (Image.open(file).convert("RGB") for file in Path(photos).iterdir())
inputs = [processor(image, return_tensors="pt") for image in images]
with torch.no_grad():
    [model(x.pixel_values) for x in inputs]
[session.run(None, {"pixel_values": x.pixel_values.numpy()}) for x in inputs]
print(time.perf_counter() - began)
"""


def _timed(file: Path, photos: Path, out: Path) -> Row:
    command = ["-m", "deepxplore", "check", f"hf:{DETR}", file, "--seeds", photos, "--out", out]
    seconds, _, said = measure_process(command)
    bare = float(measure_process(["-c", _BARE, DETR, file, photos])[2])
    return {
        "family": "DETR, whole command",
        "verdict": said.split(":")[0],
        "seconds": seconds,
        "both models' passes": bare,
    }


def run(setup: Setup) -> list[Row]:
    if setup.photos is None:
        raise dx.InputError("This benchmark needs photographs. Give a folder with --photos.")
    table = []
    with tempfile.TemporaryDirectory() as name:
        scenes = make.write_photographs((folder := Path(name)) / "scenes", 40)
        families = {
            "yolo": (lambda: yolo_cases(make.trained(), folder, scenes), scenes, None),
            "detr": (lambda: detr_cases(DETR, folder), setup.photos, 12),
        }
        for family in (x for x in families if x in (setup.only or families)):
            (cases, photos, most), rows = families[family], []
            for number, case in enumerate(cases()):
                began = time.perf_counter()
                result = case.check(photos, folder / f"{family}{number}", max_seeds=most)
                rows.append((bool(case.cause), result.verdict, is_right(case, result)))
                seconds = f"{time.perf_counter() - began:.0f} s"
                print(
                    family,
                    case.name,
                    *rows[-1][1:],
                    result.agreement,
                    seconds,
                    result.layer,
                    result.cause,
                    sep=" | ",
                    flush=True,
                )
            faulty = [row for row in rows if row[0]]
            table.append(
                {
                    "family": family,
                    "faulty": len(faulty),
                    "caught": sum(row[1] == "broken" for row in faulty),
                    "right cause": sum(row[2] for row in faulty),
                    "sound": len(rows) - len(faulty),
                    "false alarms": sum(not row[0] and not row[2] for row in rows),
                }
            )
        if "time" in (setup.only or ["time"]):
            table.append(
                _timed(next(detr_cases(DETR, folder)).copy(), setup.photos, folder / "run")
            )
    return table
