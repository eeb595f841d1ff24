"""Options that several commands share."""

import argparse
from collections.abc import Collection
from typing import Any, get_args

from ..constraints import CONSTRAINTS
from ..core.devices import DEVICES
from ..core.parts import has_defaults
from ..core.resizing import RESIZE_METHODS
from ..core.text import names_in
from ..criteria import CRITERIA, GRANULARITIES
from ..methods import METHODS
from ..methods.concolic import NORMS, USING
from ..models.loading import LAYOUTS
from ..models.outputs import OUTPUTS
from ..models.preprocessing import PREPROCESSING
from ..readers.dates import DateOrder
from . import parsing

MODEL_HELP = (
    "a Keras, .pt2, .tflite, .onnx, .gguf, .skops, XGBoost or LightGBM file, a SavedModel "
    "folder, timm:NAME, hf:NAME, architecture.json+weights.h5, or module:function"
)
INPUTS_HELP = (
    "a folder or zip of images; a CSV, Parquet or Excel table; a .npy, .npz, HDF5 or idx file; "
    "or texts, as lines, FILE.csv:COLUMN or JSON Lines"
)
_GATES = {
    "findings": "exit with status 1 if the models differ on a seed or a finding, or a seed is not "
    "judged",
    "regression": "with --labels: exit with status 1 if a later model is significantly worse than "
    "the first",
}


def add_header_options(group: Any) -> None:
    text = "table columns that are not inputs, beside the usual label and id columns"
    group.add_argument("--ignore-columns", type=names_in, metavar="NAME,...", help=text)
    text = "table columns that are inputs, although they are named like a label or an id"
    group.add_argument("--keep-columns", type=names_in, metavar="NAME,...", help=text)
    text = "the names of the columns of a table that has no header"
    group.add_argument("--columns", type=names_in, metavar="NAME,...", help=text)
    text = "how many rows are the table's header: 0, 1, or 2 with a row of units"
    group.add_argument("--header-rows", type=parsing.index, metavar="N", help=text)
    text = "how the table writes a date such as 01/02/03; with text, such cells are categories"
    group.add_argument("--dates", choices=get_args(DateOrder), help=text)


def add_model_options(group: Any) -> None:
    add_preprocess(group)
    add_allow_code(group)


def add_preprocess(group: Any) -> None:
    group.add_argument(
        "--preprocess",
        type=parsing.listed(PREPROCESSING),
        metavar="NAME[,NAME...]",
        help="how raw inputs become model inputs, for all models or for each: none, unit (divide "
        "by 255), tf (-1 to 1), torch (unit, then ImageNet's mean and deviation) or caffe",
    )


def add_allow_code(group: Any) -> None:
    group.add_argument(
        "--allow-code",
        action="store_true",
        help="run Python code that a model file or run folder holds or names; only for files "
        "that you trust",
    )


def add_output_kind(group: Any) -> None:
    group.add_argument(
        "--output",
        type=lambda text: text if "=" in text else parsing.listed(OUTPUTS)(text),
        metavar="KIND[,KIND...]",
        help=f"what the models give, if the guess is wrong: {', '.join(OUTPUTS)}; or "
        "NAME=KIND,... to choose among several outputs",
    )


def add_reading_options(group: Any) -> None:
    text = "the size at which to read images, and to run models that declare none"
    group.add_argument("--input-size", type=parsing.pair, metavar="H,W", help=text)
    group.add_argument(
        "--resize",
        choices=RESIZE_METHODS,
        metavar="METHOD",
        help=f"how image files are resized: {', '.join(RESIZE_METHODS)}; nearest is Keras's "
        "load_img, tensorflow its image_dataset_from_directory (default: the model's, or bilinear)",
    )
    text = "first or last: where images get their channels, for models that do not declare it"
    group.add_argument(
        "--layout", type=parsing.listed(LAYOUTS), metavar="SIDE[,SIDE...]", help=text
    )
    text = "whether an array of seeds holds pictures, if its values leave that open"
    group.add_argument("--pictures", action=argparse.BooleanOptionalAction, help=text)


def add_output_option(group: Any) -> None:
    add_output_kind(group)
    add_reading_options(group)
    text = "a file with one class name per line, or a JSON list or object"
    group.add_argument("--class-names", metavar="FILE", help=text)


def add_dataset_options(group: Any) -> None:
    group.add_argument(
        "--data", metavar="PATH", help="the data (default: $DEEPXPLORE_DATA/NAME, or the cache)"
    )
    group.add_argument(
        "--weights",
        metavar="DIR",
        help="a folder from `deepxplore train`, or with the authors' Model1.h5 to Model3.h5",
    )
    group.add_argument(
        "--models",
        dest="model_set",
        metavar="SET",
        help="for imagenet: paper (the default), hub (its networks with hub weights) or modern",
    )


def add_granularity(add: Any) -> None:
    add("--granularity", choices=GRANULARITIES, help="what one neuron is (default: channel)")


def add_criterion_settings(add: Any, *, threshold: bool = True) -> None:
    if threshold:
        add("--threshold", type=parsing.real, metavar="T", help="for nc (default: 0)")
    text = "for nc: do not scale each layer to [0, 1] first"
    add("--raw", dest="scaled", action="store_const", const=False, help=text)
    text = "sections for kmnc (default: 1000); top neurons for tknc, tknp (1) and MaXplore (6)"
    add("--k", type=parsing.count, metavar="K", help=text)
    text = "for nbc and snac: widen the range by this many standard deviations (default: 0)"
    add("--margin", type=parsing.weight, metavar="M", help=text)
    text = "for ssc: a layer with more pairs than this is sampled (default: 2000)"
    add("--pairs", type=parsing.count, metavar="N", help=text)
    add_granularity(add)


def add_concolic_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for --method concolic").add_argument
    text = "what --epsilon limits: the change of each value, or how many change (default: linf)"
    add("--norm", choices=NORMS, help=text)
    add("--using", choices=USING, help="how neurons are reached under linf (default: both)")
    text = "keep each test near the test that it came from, and let it drift from its seed"
    add("--chains", action="store_const", const=True, help=text)
    text = "the most time for one solve (default: 10 seconds)"
    add("--solve-limit", type=parsing.duration, metavar="T", help=text)


def add_search_options(parser: argparse.ArgumentParser, method: str, *, threshold: bool) -> Any:
    """What `run` and `gen_diff.py` have in common. Returns the group of search options."""
    search = parser.add_argument_group("search")
    add = search.add_argument
    add("--method", choices=METHODS, help=f"the search (default: {method})")
    add(
        "-t",
        "--target",
        "--target_model",
        type=parsing.index,
        metavar="N",
        help="the model to push away, counted from 0 (default: drawn per seed)",
    )
    add_limits(add)
    add(
        "--shrink",
        action=argparse.BooleanOptionalAction,
        help="make each finding as small as possible (default: on, except for published methods)",
    )
    add(
        "--coverage-goal",
        type=parsing.fraction,
        metavar="P",
        help="stop once the findings cover every model to this fraction, such as 0.9",
    )

    add("--layer", metavar="PATH", help="the layer that MaXplore pushes, or that fuzz watches")
    add("--novelty", type=parsing.weight, metavar="D", help="for fuzz: how far apart is new")
    text = "nonfinite looks for NaN or infinite outputs, and needs only one model"
    add("--oracle", choices=("disagreement", "nonfinite"), help=text)

    add = parser.add_argument_group("coverage").add_argument
    add("--criterion", choices=CRITERIA, help="what to measure and guide by (default: nc)")
    text = "from `deepxplore profile`: once for the first or pushed model, or once per model"
    add("--profile", action="append", metavar="FILE", help=text)
    add_criterion_settings(add, threshold=threshold)

    return search


def add_labels(add: Any) -> None:
    text = (
        "the true answers: folders, a file, a column's name, or dataset; the first model is then "
        "the old one"
    )
    add("--labels", metavar="folders|FILE|COLUMN", help=text)


def add_limits(add: Any) -> None:
    """The settings of constraints and oracles, and the random seed."""
    add(
        "-sp",
        "--position",
        "--start_point",
        type=parsing.pair,
        metavar="R,C",
        help="the top-left corner of the occlusion (default: placed by the gradient)",
    )
    add(
        "-occl_size",
        "--size",
        "--occlusion_size",
        type=parsing.pair,
        metavar="H,W",
        help="the size of the occlusion or of a blackout patch, as 5,5 or 5x5",
    )
    add(
        "--epsilon",
        type=parsing.positive,
        metavar="E",
        help="the most that any value may change, in the data's units (0 to 255 for images)",
    )
    add(
        "--tolerance",
        type=parsing.by_name(parsing.positive),
        metavar="T|NAME=T,...",
        help="outputs further apart than this disagree: a difference of values, a cosine distance "
        "for embeddings (default: 0.05), or a share of the pixels for masks (default: 0.05)",
    )
    add(
        "--limits",
        type=parsing.limits,
        metavar="NAME=LIMIT,...",
        help="for camera and its conditions, such as blur=3,jpeg=30,rotation=-5:10",
    )
    add_random_seed(add)


def add_random_seed(add: Any) -> None:
    add("--seed", type=parsing.index, metavar="N", help="the random seed (default: 0)")


def add_constraint(add: Any, default: str) -> None:
    add(
        "--constraint",
        type=parsing.constraint_name,
        choices=[name for name, kind in CONSTRAINTS.items() if has_defaults(kind)],
        help=f"what may change (default: {default})",
    )


def add_max_seeds(add: Any) -> None:
    add("--max-seeds", type=parsing.count, metavar="N", help="use N seeds, drawn at random")


def add_effort(add: Any) -> None:
    add("--fixed", metavar="NAME,...", help="inputs, or columns of a table, that must not change")
    add("--iterations", type=parsing.count, metavar="N", help="the most steps per seed")


def add_user_model_options(group: Any) -> None:
    add_model_options(group)
    add_output_option(group)
    add_table_options(group)


def add_detector_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detectors")
    text = "how a detector's file is fed and read, if not as usual, such as yolo+stretch+offset=1"
    group.add_argument(
        "--boxes", type=lambda x: x.split(","), metavar="WORDS[,WORDS...]", help=text
    )
    text = "the score above which a detector's box counts (default: 0.5)"
    group.add_argument("--min-score", type=parsing.real, metavar="S", help=text)


def add_table_options(group: Any) -> None:
    text = "what may happen to each column of a table"
    group.add_argument("--features", dest="rules", metavar="FILE", help=text)
    add_header_options(group)
    text = 'what every changed row must satisfy, such as "age >= years_employed + 16"'
    group.add_argument("--require", action="append", metavar="RULE", help=text)
    text = "the most columns that a finding may change (default: a quarter, and at least 3)"
    group.add_argument("--most-changes", type=parsing.count, metavar="N", help=text)


def add_out(add: Any) -> None:
    add("--out", metavar="DIR", help="a new run folder (default: under generated_inputs/)")


def add_running_group(parser: argparse.ArgumentParser, gates: Collection[str] = _GATES) -> Any:
    add = parser.add_argument_group("running").add_argument
    add("--batch-size", type=parsing.count, metavar="N", help="seeds searched at once")
    add_running_options(add, gates)
    return add


def add_device(add: Any) -> None:
    text = "where models run (default: auto, a GPU if there is one)"
    add("--device", choices=DEVICES, help=text)


def add_markdown(add: Any) -> None:
    text = "add a short summary to this file, for a pull request or a CI job's page"
    add("--markdown", metavar="FILE", help=text)


def add_results(add: Any) -> None:
    add("--json", action="store_true", help="print one JSON object instead of the text")
    add_markdown(add)


def add_running_options(add: Any, gates: Collection[str] = _GATES) -> None:
    """What does not change the search itself, and so may differ on `resume`."""
    text = "stop after this much search, such as 90, 30m or 2h; `deepxplore resume` goes on"
    add("--time-limit", type=parsing.duration, metavar="T", help=text)
    add_device(add)
    text = "search in N processes, one per GPU if there are any; needs the ray extra"
    add("--workers", type=parsing.count, metavar="N", help=text)
    text = "run the workers on this Ray cluster (default: one per GPU, or per node)"
    add("--ray-address", metavar="HOST:PORT", help=text)
    add_results(add)
    for gate in gates:
        add(f"--fail-on-{gate}", action="store_true", help=_GATES[gate])
