"""The authors' command line: `gen_diff.py CONSTRAINT λ1 λ2 step seeds iterations threshold`."""

from argparse import SUPPRESS, ArgumentTypeError, Namespace
from collections.abc import Sequence

from ..api.run import Run
from ..constraints import CONDITIONS
from ..toolkit.dataset import Dataset
from . import options, parsing

_NUMBERS = {
    "lambda1": ("λ1", parsing.weight),
    "lambda2": ("λ2", parsing.weight),
    "step": ("step", parsing.positive),
    "max_seeds": ("seeds", parsing.count),
    "iterations": ("iterations", parsing.count),
    "threshold": ("threshold", parsing.threshold),
}
_CONSTRAINTS = ("lighting", "occlusion", "blackout", *CONDITIONS)


def _description(dataset: Dataset) -> str:
    defaults = dataset.defaults
    constraint = """lighting (or light): the whole image gets brighter or darker
              occl (or occlusion): one rectangle changes
              blackout: small patches turn black
              with --method guided: camera, or one of exposure, contrast, blur, noise,
              jpeg, rotation, shift, scale, fog and rain"""
    step = f"how far each iteration moves, on the 0 to 255 scale; try {defaults.step or 0:g}"
    example = f"lighting {defaults.lambda1:g} {defaults.lambda2:g} {defaults.step or 0:g}"
    if dataset.image_shape is None:
        constraint = f"may be left out, since {dataset.name} has its own:\n{'':14}{dataset.rule}"
        step = f"how far each iteration moves, in standard deviations; try {defaults.step or 0:g}"
        example = example.removeprefix("lighting ")
    if defaults.step is None:
        step, example = "unused, and may be left out with CONSTRAINT", example.removesuffix(" 0")
    return f"""Find {dataset.name} inputs on which three models disagree.

  CONSTRAINT  {constraint}
  λ1          how hard to push the target model off the seed's answer, against
              keeping the others on it; try {defaults.lambda1:g}
  λ2          how hard to push uncovered neurons; 0 turns it off; try {defaults.lambda2:g}
  step        {step}
  seeds       how many test inputs to start from; try 20, or the paper's 2000
  iterations  the most steps per seed; try 50
  threshold   a neuron above this is covered; from 0 up to but not 1; try {defaults.threshold:g}

example: python gen_diff.py {example} 20 50 {defaults.threshold:g}"""


def parse(dataset: Dataset, arguments: Sequence[str]) -> Namespace:
    """The same options that `deepxplore run --dataset` would have."""
    usage = "%(prog)s CONSTRAINT λ1 λ2 step seeds iterations threshold [options]"
    parser = parsing.Parser("gen_diff.py", usage, _description(dataset))
    parser.add_argument("values", nargs="*", help=SUPPRESS)
    options.add_dataset_options(parser.add_argument_group("data and models"))
    options.add_labels(
        options.add_search_options(parser, "deepxplore", threshold=False).add_argument
    )
    options.add_out(options.add_running_group(parser))
    parser.set_defaults(dataset=dataset.name, method="deepxplore", revisit=True)
    parsed = parser.parse_intermixed_args(arguments)

    values, names = vars(parsed).pop("values"), list(_NUMBERS)
    tabular = dataset.image_shape is None
    if len(values) == 7 or not tabular or (values and values[0][:1].isalpha()):
        if len(values) != 7:
            parser.error(f"expected a constraint and six numbers, but got {len(values)} arguments")
        parsed.constraint = parsing.constraint_name(values.pop(0))
        if parsed.constraint not in _CONSTRAINTS:
            parser.error(
                f"the constraint must be lighting, occl or blackout, or with --method guided one "
                f"of {', '.join(CONDITIONS)}, not {parsed.constraint!r}"
            )
    elif len(values) == 5 and dataset.defaults.step is None:
        names.remove("step")
    elif len(values) != 6:
        parser.error(
            f"expected λ1 λ2 step seeds iterations threshold, but got {len(values)} values"
        )
    for name, text in zip(names, values, strict=True):
        label, convert = _NUMBERS[name]
        try:
            setattr(parsed, name, convert(text))
        except ArgumentTypeError as error:
            parser.error(f"{label} {error}")
    # The numbers cannot be left out here, so a part that has no use for one passes it over.
    parsed.optional = ("lambda1", "lambda2", "step", "threshold")
    return parsed


def beside_the_paper(dataset: Dataset, run: Run) -> str:
    """The published yield beside ours, if the run had the settings of the paper's Table 2."""
    settings, counts = run.record.settings, run.counts
    method, names = (
        settings.method,
        ("lambda1", "lambda2") + ("step",) * bool(dataset.defaults.step),
    )
    same = all(method.get(name) == getattr(dataset.defaults, name) for name in names)
    same &= dataset.image_shape is None or settings.constraint["name"] == "lighting"
    if not (same and counts["seeds"] and dataset.published_yields):
        return ""
    yields, target = dataset.published_yields, method.get("target")
    theirs = ", ".join(f"{share:.0%}" for share in (yields if target is None else [yields[target]]))
    ours = (counts["found"] + counts["already_disagreed"]) / counts["seeds"]
    return (
        f"The paper reports a difference on {theirs} of its "
        f"seeds{', by target model' * (target is None)}. "
        f"This run has a valid one on {ours:.0%}.\n{dataset.why_yields_differ}. --method released "
        "counts as they do, and --method guided finds more."
    )
