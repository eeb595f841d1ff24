"""`check` on conversions with nothing planted. Run it as `python -m benchmarks.conversions`.

The truth is the agreement of source and copy in their own runtimes, on inputs that `check` did not
see. It is a miss if a copy under 90% passes, or if one over 98% fails.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from samples import trained
from samples.converters import CONVERTERS
from samples.trained import Subject
from samples.zoo import native

from .common import Row, Setup

MUST_FAIL, MUST_PASS = 0.90, 0.98
_TFLITE = "tflite-float tflite-float16 tflite-dynamic tflite-int8 tflite-16x8"
_TORCH = "torch-ao-int8 torch-ao-float16 torchao-weights"
_SMALL = "onnx onnx-torchscript ort-float16 ort-dynamic ort-static ort-static-per-channel"
# Large models get few conversions, and small ones many.
PLAN: dict[str, tuple[Callable[[str, Path, Path], Subject], str]] = {
    "boosted": (trained.trees, "skl2onnx skl2onnx-no-zipmap"),
    "boosted-regressor": (trained.trees, "skl2onnx"),
    "forest": (trained.trees, "skl2onnx"),
    "lstm": (trained.lstm, f"{_SMALL} {_TORCH} published-int8"),
    "autoencoder": (
        trained.autoencoder,
        f"{_SMALL} ort-static-16-bit ort-static-operators {_TORCH} torch-ao-static "
        "torchao-dynamic published-int8",
    ),
    "lenet": (trained.lenet, _TFLITE),
    "cifar": (trained.cifar, f"{_TFLITE} published-float published-int8"),
    "mobilenet": (
        trained.timm_model,
        "onnx-torchscript ort-float16 ort-dynamic ort-static ort-static-16-bit",
    ),
    "resnet18": (trained.timm_model, "ort-static ort-static-per-channel torch-ao-static"),
    "vit": (trained.timm_model, "ort-dynamic-matmul ort-int4 ort-int4-qdq torchao-weights"),
}


def _native(model: Any, inputs: dx.Array) -> dx.Array:
    """A row for each input: scores, values, or an estimator's one label."""
    if isinstance(model, Path) and model.suffix == ".tflite":
        return native.run(model, inputs)
    if isinstance(model, Path):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options)
        name = session.get_inputs()[0].name
        return np.array([session.run(None, {name: row[None]})[0].ravel() for row in inputs])
    if hasattr(model, "forward"):
        import torch

        with torch.no_grad():
            return torch.cat([model(rows) for rows in torch.from_numpy(inputs).split(8)]).numpy()
    return (
        model.predict(inputs)[:, None] if hasattr(model, "get_params") else np.array(model(inputs))
    )


def agreement(source: dx.Array, copy: dx.Array, *, of_values: bool) -> float:
    """For values, one minus the error as a share of how much they vary, in root mean square."""
    if of_values:
        return 1 - float(np.linalg.norm(copy - source) / np.linalg.norm(source - source.mean(0)))
    if source.shape[1] > 1:
        source, copy = source.argmax(axis=1), copy.argmax(axis=1)
    return float(np.mean(source == copy))


def _truth(subject: Subject, source: Any, copy: Any, folder: Path) -> float:
    inputs = subject.fed(subject.unseen)
    expected = folder / f"expected-{source.stem if isinstance(source, Path) else 'model'}.npy"
    if not expected.exists():
        np.save(expected, _native(source, inputs))
    of_values = subject.output == "regression"
    return agreement(np.load(expected), _native(copy, inputs), of_values=of_values)


def _check(subject: Subject, source: Any, copy: Any) -> Row:
    options: dict[str, Any] = {"preprocess": subject.preprocess, "output": subject.output}
    began = time.process_time()
    with tempfile.TemporaryDirectory() as out:
        try:
            result = dx.check(source, copy, subject.seeds, out=out, report=False, **options)
            row = {name: getattr(result, name) for name in ("verdict", "passed", "cause", "notes")}
        except Exception as error:  # One crash is a miss, and must not hide the other results.
            row = {"verdict": "error", "passed": False, "cause": repr(error), "notes": []}
    return row | {"seconds": round(time.process_time() - began, 1)}


def measure(name: str, arguments: argparse.Namespace) -> list[Row]:
    """One subject's conversions. Each result is kept in a file beside the copy."""
    (load, conversions), folder = PLAN[name], arguments.folder / name
    folder.mkdir(parents=True, exist_ok=True)
    subject, rows = None, []
    for conversion in conversions.split():
        file, title = folder / f"{conversion}.json", f"{name}/{conversion}"
        row = json.loads(file.read_text()) if file.exists() else {}
        again = arguments.again is not None and any(x in title for x in arguments.again or [""])
        if again or row.get("verdict", "error") == "error":
            subject = subject or load(name, arguments.data, arguments.reference)
            pair = CONVERTERS[conversion](subject, folder / conversion)
            if not row:
                row = {"copy": title, "trained by": subject.trained_by}
                row["agreement"] = _truth(subject, *pair, folder)
            row |= _check(subject, *pair)
            file.write_text(json.dumps(row))
            print(title, row["verdict"], f"{row['agreement']:.1%}", row["seconds"], flush=True)
        rows.append(row)
    return rows


def miss(row: Row) -> str:
    if row["passed"]:
        return "passed" if row["agreement"] < MUST_FAIL else ""
    return "failed" if row["agreement"] > MUST_PASS or row["verdict"] == "error" else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the copies and their results are kept")
    add("--data", type=Path, required=True, help="holds mnist/, imagenet/ and fairness/")
    add("--reference", type=Path, required=True, help="holds peers/ and weights/mnist/")
    add("--only", nargs="+", choices=PLAN, default=list(PLAN))
    add(
        "--again", nargs="*", metavar="TEXT", help="check anew all, or copies with TEXT in the name"
    )
    arguments = parser.parse_args()
    rows = [row for name in arguments.only for row in measure(name, arguments)]
    table = [
        {name: row[name] for name in ("copy", "trained by", "verdict", "passed")}
        | {"native agreement": f"{row['agreement']:.1%}", "CPU seconds": row["seconds"]}
        | {"miss": miss(row)}
        for row in rows
    ]
    print(Setup.table(table))
    misses = [row for row in rows if miss(row)]
    for row in misses:
        print(f"\n{row['copy']}: {row['cause']}", *row["notes"])
    print(f"\n{len(misses)} misses in {len(rows)} conversions.")
    return 1 if misses else 0


if __name__ == "__main__":
    raise SystemExit(main())
