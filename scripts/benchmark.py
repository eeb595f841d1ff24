"""Measures speed and memory. Run it on an idle machine; docs/performance.md has our results."""

import argparse
import importlib
import json
import sys
from pathlib import Path

import deepxplore as dx
from benchmarks.common import Setup

BENCHMARKS = {
    "loop": "the batched search beside a plain one-seed-at-a-time eager loop",
    "scale": "time and peak memory of whole processes under each image constraint",
    "workers": "one process beside two workers, at 2,000 and 20,000 seeds",
    "kills": "a run of 2,000 seeds that is killed and resumed twenty times",
    "limits": "how quickly oversized files are refused",
    "methods": "yield and size of change of each method, on the first 1,000 test digits",
    "peers": "the guided search beside Foolbox's and ART's PGD, at L-infinity 16",
    "resnets": "the same on ResNet-18 against ResNet-50 in PyTorch, at L-infinity 2",
    "commands": "whole commands, beside an earlier release",
    "converted": "LeNet-5 against its TFLite copies, and two ONNX files with no gradients",
    "check": "verdicts on sound and faulty copies, beside top-1, allclose and Polygraphy",
    "detectors": "verdicts on sound and faulty copies of DETR and of a tiny YOLO",
    "repair": "ONNX Runtime's default int8 ResNet-18 and MobileNetV3, repaired; NNCF if installed",
    "camera": "the search of conditions on ResNet-18, beside an exhaustive grid and random",
    "validity": "contrast and clipping of findings on photographs, and the outside-the-data mark",
    "regression": "--fail-on-regression, on LeNets trained without one condition",
    "tables": "two pipelines on a million rows of Adult's shape",
    "datasets": "guided beside the paper's method on Driving, PDF and Drebin",
    "imagenet": "the same on ImageNet",
    "step": "one forward and backward pass, against this machine's matrix-product rate",
    "growth": "time and memory at ten times the columns, models, classes or output size",
    "pytorch": "gradients of ResNet-18, beside a hand-written PyTorch loop",
    "criteria": "time and peak memory of the coverage criteria, beside dnn-tip",
    "maxplore": "One-MaXplore on all 3,136 neurons of LeNet-1's first convolution",
    "fuzz": "the fuzzer beside random, on a planted NaN and on a float16 copy",
    "drebin": "reading, training and search on a generated corpus of Drebin's full shape",
}


def main() -> int:
    listing = "\n".join(f"  {name:10} {text}" for name, text in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="what to run (default: loop peers)"
    )
    parser.add_argument("--weights", help="MNIST weights, such as the authors'")
    parser.add_argument("--zoo", type=Path, help="for check: built by `python -m samples.zoo`")
    parser.add_argument("--photos", type=Path, help="a folder or zip of ImageNet photographs")
    parser.add_argument("--release", metavar="COMMIT", help="for commands: what to run beside")
    parser.add_argument(
        "--only", nargs="+", default=(), help="for commands and detectors: which of them"
    )
    parser.add_argument("--repeats", type=int, default=3, help="runs per figure (default: 3)")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--out", type=Path, help="also write the figures to this JSON file")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name!r}; choose from {', '.join(BENCHMARKS)}")
    repeats = 1 if arguments.quick else arguments.repeats
    setup = Setup(arguments.weights, repeats, arguments.quick, arguments.zoo, arguments.photos)
    setup.release, setup.only = arguments.release, arguments.only
    results = {}
    try:
        for name in arguments.names or ["loop", "peers"]:
            print(f"\n## {name}: {BENCHMARKS[name]}\n", flush=True)
            results[name] = importlib.import_module(f"benchmarks.{name}").run(setup)
            print(setup.table(results[name]), flush=True)
    except dx.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    if arguments.out:
        arguments.out.write_text(json.dumps(results, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
