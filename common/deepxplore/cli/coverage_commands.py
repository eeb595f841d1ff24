"""`deepxplore coverage` and `deepxplore profile`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.parts import setting_names
from ..core.text import printable
from ..criteria import CRITERIA, Coverage
from ..models.loading import Loaded, load_models, one_each
from ..readers.seeds import Seeds
from ..resolve.criteria import named_criteria
from ..resolve.measure import coverage, profile
from ..resolve.parts import offered
from ..resolve.reading import Reading
from ..resolve.seeds import check_source, resolve_seeds
from . import options, parsing
from .output import give
from .search import given


def add_to(commands: Any) -> None:
    add = _command(commands, "coverage", _coverage)
    text = f"{options.INPUTS_HELP}, or a run folder; repeat it to merge several"
    add("--inputs", required=True, action="append", metavar="PATH", help=text)
    text = f"one or more of {', '.join(CRITERIA)}, or all, which leaves out ssc (default: nc)"
    add(
        "--criterion",
        type=parsing.listed([*CRITERIA, "all"]),
        default=["nc"],
        metavar="NAME",
        help=text,
    )
    add("--profile", metavar="FILE", help="from `deepxplore profile`; for kmnc, nbc and snac")
    options.add_criterion_settings(add)
    options.add_results(add)

    add = _command(commands, "profile", _profile)
    add("--inputs", required=True, metavar="TRAIN", help=options.INPUTS_HELP)
    add("--out", required=True, metavar="FILE", help="a new file")
    options.add_granularity(add)


def _command(commands: Any, name: str, handler: Any) -> Any:
    parser = commands.add_parser(name)
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    options.add_model_options(parser)
    options.add_reading_options(parser)
    options.add_header_options(parser)
    parser.set_defaults(handler=handler)
    return parser.add_argument


def _open(arguments: Namespace, paths: list[str]) -> tuple[Loaded, list[Seeds]]:
    for path in paths:
        check_source(path)
    layout = one_each("layout", arguments.layout, 1)[0]
    loading = {"allow_code": arguments.allow_code, "layout": layout}
    [model] = load_models([arguments.model], arguments.preprocess, **loading)
    reading = Reading(**given(arguments, setting_names(Reading)) | {"layout": layout})
    return model, [resolve_seeds(path, [model], reading)[0] for path in paths]


def _profile(arguments: Namespace) -> int:
    out = Path(arguments.out)
    if out.exists() or not out.resolve().parent.is_dir():
        raise InputError(f"{out} exists already, or its folder does not. Give another --out.")
    model, [inputs] = _open(arguments, [arguments.inputs])
    result = profile(model, inputs, arguments.granularity or "channel")
    result.save(out)
    print(f"Recorded {len(result.low):,} neurons over {result.count:,} inputs in {out}")
    return 0


def _coverage(arguments: Namespace) -> int:
    names = arguments.criterion
    if "all" in names:
        names = [name for name in CRITERIA if name != "ssc" or name in names]
    criteria = named_criteria(names, given(arguments, offered(CRITERIA)))
    model, sets = _open(arguments, arguments.inputs)
    by_set = [coverage(model, inputs, criteria) for inputs in sets]
    results = [first.merge(*others) for first, *others in zip(*by_set, strict=True)]
    objects = [result.to_dict() for result in results]
    data = {**objects[0], "criteria": objects} if len(objects) > 1 else objects[0]
    give(arguments, _text(model.name, results), data, "deepxplore coverage")
    return 0


def _text(model: str, results: list[Coverage]) -> str:
    from ..report.console import skipped_lines, table
    from ..report.summary import percent

    rows = [["layer", *(result.criterion for result in results)]]
    rows += [
        [path, *(percent(result.layers[path]) for result in results)] for path in results[0].layers
    ]
    rows.append(["all", *(percent(vars(result)) for result in results)])
    definitions = [f"{result.criterion} counts {result.definition}." for result in results]
    skipped = skipped_lines(model, results[0].skipped_layers)
    return printable(
        "\n".join([f"Coverage of {model}", "", *table(rows), *skipped, "", *definitions])
    )
