"""A tiny detector of YOLO's kind, photographs for it, and its exports with and without faults."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

SIDE, STRIDE = 96, 8
COLOURS = {"red": (210, 40, 40), "green": (40, 190, 60), "blue": (50, 60, 220)}
Tensor = torch.Tensor


def scene(rng: np.random.Generator, height: int, width: int) -> tuple[Any, list[list[float]]]:
    """Coloured discs and blocks on a grainy ground, each with its corners and class."""
    ground = rng.uniform(70, 170) + rng.normal(0, 8, (height, width, 3))
    image, objects = Image.fromarray(ground.clip(0, 255).astype(np.uint8)), list[list[float]]()
    for _ in range(8):
        size = (rng.uniform(0.14, 0.3, 2) * max(height, width)).round()
        x, y = (rng.uniform(0, 1, 2) * ([width, height] - size)).round()
        box = [x, y, x + size[0], y + size[1], int(rng.integers(3))]
        if all(
            min(box[2], o[2]) < max(x, o[0]) or min(box[3], o[3]) < max(y, o[1]) for o in objects
        ):
            draw, colour = ImageDraw.Draw(image), [*COLOURS.values()][box[4]]
            [draw.ellipse, draw.rectangle][rng.integers(2)]((x, y, box[2] - 1, box[3] - 1), colour)
            objects.append(box)
    return image, objects


def write_photographs(folder: Path, count: int, seed: int = 0) -> Path:
    """Of several shapes, with annotations beside them whose category ids have gaps."""
    rng, images, annotations = np.random.default_rng(seed), [], list[dict[str, Any]]()
    folder.mkdir(parents=True)
    for number in range(count):
        height, width = [(120, 200), (180, 110), (100, 160), (150, 150)][number % 4]
        image, objects = scene(rng, height, width)
        image.save(folder / (name := f"{number:03d}.png"))
        images.append({"id": number, "file_name": name, "height": height, "width": width})
        for x, y, right, bottom, label in objects:
            box = [x, y, right - x, bottom - y]
            entry = {"image_id": number, "category_id": 2 * label + 1, "bbox": box, "iscrowd": 0}
            annotations.append(entry | {"id": len(annotations) + 1, "area": box[2] * box[3]})
    categories = [{"id": 2 * at + 1, "name": name} for at, name in enumerate(COLOURS)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    folder.with_suffix(".json").write_text(json.dumps(coco))
    return folder


def letterbox(image: Any) -> tuple[Tensor, float, tuple[int, int]]:
    ratio = SIDE / max(image.size)
    width, height = (round(side * ratio) for side in image.size)
    canvas, corner = (
        Image.new("RGB", (SIDE, SIDE), (114,) * 3),
        ((SIDE - width) // 2, (SIDE - height) // 2),
    )
    canvas.paste(image.resize((width, height), Image.Resampling.BILINEAR), corner)
    return torchvision.transforms.functional.to_tensor(canvas)[None], ratio, corner


class Yolo(nn.Module):
    """Gives [batch, 4 + classes, cells], with centres and sizes in pixels."""

    def __init__(self) -> None:
        super().__init__()
        widths = [(3, 12, 2), (12, 16, 2), (16, 24, 2), (24, 24, 1), (24, 24, 1)]
        blocks = ((nn.Conv2d(a, b, 3, s, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b, s in widths)
        self.body = nn.Sequential(*(layer for block in blocks for layer in block))
        self.head = nn.Conv2d(24, 7, 1)
        cells = (torch.arange(SIDE // STRIDE) + 0.5) * STRIDE
        self.grid = nn.Buffer(torch.stack(torch.meshgrid(cells, cells, indexing="xy")).flatten(1))

    def forward(self, images: Tensor) -> Tensor:
        raw = self.head(self.body(images)).flatten(2)
        centres, sizes = self.grid + STRIDE * raw[:, :2], 20 + STRIDE * raw[:, 2:4]
        return torch.cat([centres, sizes, raw[:, 4:].sigmoid()], 1)


def trained(*, dim: bool = True, steps: int = 260) -> Yolo:
    """Without `dim`, it sees no dark pictures."""
    torch.manual_seed(0)
    rng, model, inputs, targets = np.random.default_rng(0), Yolo(), [], []
    for _ in range(300):
        image, objects = scene(
            rng, *rng.permutation([SIDE, int(rng.integers(52, SIDE + 1))]).tolist()
        )
        batch, _, corner = letterbox(image)
        target = torch.zeros(7, model.grid.shape[1])
        for *corners, label in objects:
            box = torch.tensor(corners).float() + torch.tensor(2 * corner)
            box = torchvision.ops.box_convert(box[None], "xyxy", "cxcywh")[0]
            near = ((model.grid - box[:2, None]).abs() <= 0.75 * STRIDE).all(0)
            target[:4, near], target[4 + int(label), near] = box[:, None], 1
        inputs.append(batch[0] * (rng.uniform(0.35, 1.2) if dim and rng.random() < 0.6 else 1))
        targets.append(target)
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps)
    for rows in rng.integers(300, size=(steps, 16)):
        result, target = (
            model(torch.stack([inputs[at] for at in rows])),
            torch.stack([targets[at] for at in rows]),
        )
        holds = target[:, 4:].sum(1, keepdim=True).clamp(max=1)
        loss = 10 * functional.binary_cross_entropy(result[:, 4:], target[:, 4:])
        loss += ((result[:, :4] - target[:, :4]).abs() * holds).sum() / holds.sum() / 32
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model.eval().requires_grad_(False)


def pipeline(model: Callable[[Tensor], Tensor], fault: str = "") -> Callable[[Any], Any]:
    """From a photograph to its boxes, as the detector's owner would write it."""

    def detect(photos: Any) -> list[dict[str, Tensor]]:
        image = Image.fromarray(photos[0][..., ::-1] if fault == "bgr" else photos[0])
        stretches = fault in ("stretched", "stretched-read-as-padded")
        batch, ratio, corner = letterbox(image.resize((SIDE, SIDE)) if stretches else image)
        rows = model(batch)[0].T
        scores, labels = rows[:, 4:].max(1)
        boxes = torchvision.ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
        sure = torch.nonzero(scores > 0.05)[:, 0]
        iou = {"no-suppression": 1.0, "loose-suppression": 0.9}.get(fault, 0.5)
        kept = sure[torchvision.ops.batched_nms(boxes[sure], scores[sure], labels[sure], iou)]
        kept = kept.flip(0) if fault == "reordered" else kept
        boxes, sides = boxes[kept], torch.tensor(2 * image.size)
        if fault in ("stretched", "padded-read-as-stretched"):
            boxes = boxes * sides / SIDE
        elif fault != "not-scaled-back":
            _, ratio, corner = letterbox(image)
            boxes = (boxes - torch.tensor(2 * corner) * (fault != "padding")) / ratio
        boxes = {
            "swapped": boxes[:, [1, 0, 3, 2]],
            "centres": torchvision.ops.box_convert(boxes, "xyxy", "cxcywh"),
            "normalised": boxes / sides,
        }.get(fault, boxes)
        return [
            {"boxes": boxes, "scores": scores[kept], "labels": labels[kept] + (fault == "offset")}
        ]

    return detect


class Changed(nn.Module):
    def __init__(self, model: nn.Module, change: Callable[[Any], Any]) -> None:
        super().__init__()
        self.model, self.change = model, change

    def forward(self, images: Tensor) -> Any:
        return self.change(self.model(images))


def _with_boxes(change: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda out: torch.cat([change(out[:, :4]), out[:, 4:]], 1)


def _suppressed(out: Tensor) -> Tensor:
    rows = out[0].T
    scores, labels = rows[:, 4:].max(1)
    boxes = torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], 1)
    kept = torchvision.ops.nms(boxes + 1000 * labels[:, None], scores, 0.5)
    return torch.cat([boxes, scores[:, None], labels[:, None].float()], 1)[kept][None]


ENDINGS: dict[str, Callable[[Tensor], Any]] = {
    "": lambda out: out,
    "reordered": lambda out: out.flip(2),
    "transposed": lambda out: out.transpose(1, 2),
    "split": lambda out: (out[:, :4], out[:, 4:]),
    "objectness": lambda out: torch.cat([out[:, :4], 1 + 0 * out[:, :1], out[:, 4:]], 1).transpose(
        1, 2
    ),
    "with-suppression": _suppressed,
    "swapped": _with_boxes(lambda b: b[:, [1, 0, 3, 2]]),
    "corners": _with_boxes(
        lambda b: torch.cat([b[:, :2] - b[:, 2:] / 2, b[:, :2] + b[:, 2:] / 2], 1)
    ),
    "normalised": _with_boxes(lambda b: b / SIDE),
    "offset": lambda out: torch.cat([out[:, :4], 0 * out[:, 4:5], out[:, 4:]], 1),
}


def export(model: nn.Module, path: Path, example: Tensor | None = None, **options: Any) -> Path:
    example = torch.rand(1, 3, SIDE, SIDE) if example is None else example
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.eval(), (example,), path, dynamo=False, opset_version=17, **options)
    return path


def quantised(path: Path, photos: Path, **options: Any) -> Path:
    from onnxruntime import InferenceSession, quantization

    name = InferenceSession(path).get_inputs()[0].name
    batches = ({name: letterbox(Image.open(file))[0].numpy()} for file in sorted(photos.iterdir()))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(batches, None)

    quantization.quantize_static(
        path, to := path.with_stem(f"{path.stem}-int8"), Reader(), **options
    )
    return to


def as_tflite(model: Yolo, path: Path, *, post_processing: bool = False) -> Path:
    """The same weights through TensorFlow's converter, with boxes from 0 to 1."""
    import tensorflow as tf

    def forward(images: Any) -> Any:
        body: Any = model.body
        for convolution, norm in zip(body[::3], body[1::3], strict=True):
            fused: Any = nn.utils.fuse_conv_bn_eval(convolution, norm)
            kernel = fused.weight.permute(2, 3, 1, 0).numpy()
            images = tf.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)])
            images = tf.nn.relu(
                tf.nn.conv2d(images, kernel, fused.stride, "VALID") + fused.bias.numpy()
            )
        head: Any = model.head
        raw = tf.reshape(images, (1, -1, 24)) @ head.weight[..., 0, 0].T.numpy() + head.bias.numpy()
        centres, sizes = model.grid.T.numpy() + STRIDE * raw[..., :2], 20 + STRIDE * raw[..., 2:4]
        centres, sizes, scores = centres / SIDE, sizes / SIDE, tf.sigmoid(raw[..., 4:])
        if post_processing:  # As offsets from an anchor that is the whole picture.
            sizes = tf.math.log(tf.maximum(sizes, 1e-3))
            return tf.concat([tf.reverse(centres - 0.5, [2]), tf.reverse(sizes, [2])], 2), scores
        return tf.transpose(tf.concat([centres, sizes, scores], 2), (0, 2, 1))

    function = tf.function(forward, autograph=False).get_concrete_function(
        tf.TensorSpec((1, SIDE, SIDE, 3))
    )
    content = tf.lite.TFLiteConverter.from_concrete_functions([function]).convert()
    path.write_bytes(_with_post_processing(content) if post_processing else content)
    return path


def _with_post_processing(content: bytes) -> bytes:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema
    from flatbuffers import flexbuffers

    model = schema.ModelT.InitFromPackedBuf(content)
    graph, name, cells = model.subgraphs[0], "TFLite_Detection_PostProcess", (SIDE // STRIDE) ** 2
    anchors = np.tile(np.float32([0.5, 0.5, 1, 1]), cells).view(np.uint8)  # type: ignore[arg-type]
    model.buffers.append(schema.BufferT(data=anchors))
    first, inputs = (
        len(graph.tensors),
        sorted(graph.outputs, key=lambda at: -graph.tensors[at].shape[2]),
    )
    graph.tensors.append(schema.TensorT([cells, 4], buffer=len(model.buffers) - 1, name="anchors"))
    graph.tensors += [schema.TensorT([], name=f"{name}:{at}") for at in range(4)]
    graph.outputs, model.signatureDefs = [*range(first + 1, first + 5)], []
    settings = dict.fromkeys(("x_scale", "y_scale", "h_scale", "w_scale"), 1.0)
    settings |= {"nms_score_threshold": 0.05, "nms_iou_threshold": 0.5, "num_classes": 3}
    options = flexbuffers.Dumps(settings | {"max_detections": 20, "max_classes_per_detection": 1})
    model.operatorCodes.append(schema.OperatorCodeT(32, name, 1, schema.BuiltinOperator.CUSTOM))
    code = len(model.operatorCodes) - 1
    graph.operators.append(
        schema.OperatorT(code, [*inputs, first], graph.outputs, customOptions=[*options])
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
