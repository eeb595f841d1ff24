"""Reproduces the papers' tables and figures, and writes results/README.md from the numbers.

Finished experiments, searches and trained variants are kept, so an interrupted run continues.
"""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

import deepxplore as dx
from experiments import EXPERIMENTS
from experiments.lab import ALL, FETCH, Lab
from experiments.page import write_page

ROOT = Path(__file__).resolve().parents[1]
_DATA = (*ALL, *EXPERIMENTS["fairness"].DATASETS)
_TOGETHER = {"table4": "table3", "table10": "table9", "table11": "table9"}


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(EXPERIMENTS)}")
    sizes = parser.add_mutually_exclusive_group().add_argument
    text = "give ImageNet as many seeds and repeats as the rest (for a GPU), into results-paper/"
    sizes("--paper-sizes", action="store_true", help=text)
    sizes("--quick", action="store_true", help="small sizes and no ImageNet, into results-quick/")
    weights = parser.add_mutually_exclusive_group().add_argument
    text = "the authors' weights: a folder with mnist/ and pdf/ (default: fetched)"
    weights("--weights", type=Path, default=FETCH, help=text)
    weights("--own-weights", action="store_true", help="use ours instead, into results-own/")
    add("--datasets", nargs="+", choices=_DATA, help="run only the parts on these data sets")
    text = "ImageNet's weights: Keras's, as in the paper, or the model hub's (default: paper)"
    add("--models", choices=("paper", "hub"), default="paper", help=text)
    add("--out", type=Path, help="where to write (default: results/)")
    add("--page", action="store_true", help="run nothing; draw the page from the numbers there")
    arguments = parser.parse_args(words)
    for name in set(arguments.names) - set(EXPERIMENTS) - set(_TOGETHER):
        parser.error(f"there is no experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    if not find_spec("coverage"):
        parser.error("install the 'reproduce' extra first: pip install -e '.[reproduce]'")
    names = [_TOGETHER.get(name, name) for name in arguments.names] or list(EXPERIMENTS)
    size = "quick" if arguments.quick else "paper" if arguments.paper_sizes else "full"
    suffix = f"-{size}" * (size != "full") + "-own" * arguments.own_weights
    out = arguments.out or ROOT / f"results{suffix}"
    if suffix and out.resolve() == ROOT / "results":
        parser.error("results/ is for the full run with the authors' weights; give another --out")
    datasets = arguments.datasets or [d for d in _DATA if not (arguments.quick and d == "imagenet")]
    folder = None if arguments.own_weights else arguments.weights
    lab = Lab(out, size, folder, datasets, arguments.models)
    try:
        for name in [] if arguments.page else names:
            lab.carry_out(name, EXPERIMENTS[name])
        print("Wrote", write_page(out))
    except dx.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
