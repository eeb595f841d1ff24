"""Ten random test inputs at t = 0.75. Code coverage is measured with coverage.py: of the lines of
Keras and of the model's own code that eager inference runs on 100 inputs (20 for ImageNet), the
share that the ten run."""

from typing import Any

import deepxplore as dx

from .figures import beside, span
from .lab import ALL, Lab, everything
from .section import DIFFERENT, NAMES, PUBLISHED, Section, by_model
from .shared import percent
from .verdicts import level, met

TITLE = "Table 6: code coverage and neuron coverage"
DATASETS = ALL
WHY = """The levels depend on which ten inputs are drawn. On MNIST and PDF, where we have the
authors' weights, they are within about 15% of the published ones. The point of the table holds on
every model."""


def _lines_run(model: Any, inputs: dx.Array) -> set[tuple[str, int]]:
    import coverage

    prepared = model.inspection.arrange(inputs)
    model.network(prepared[:2])  # Lines that only build the model do not count.
    tracer = coverage.Coverage(None, include=["*/keras/*", "*/models.py"], config_file=False)
    with tracer.collect():
        for start in range(0, len(prepared), 10):
            model.network(prepared[start : start + 10])
    data = tracer.get_data()
    return {(file, line) for file in data.measured_files() for line in data.lines(file) or ()}


def measure(lab: Lab, name: str) -> Any:
    many, criterion, rows = (
        lab.sample(name, 20 if lab.cut_down(name) else lab.size(100, 20, 12)),
        dx.NeuronCoverage(0.75),
        [],
    )
    ten = many.select(range(10))
    for model in lab.models(name):
        neurons = percent(dx.coverage(model, ten, criterion))
        few, every = (_lines_run(model, everything(seeds)) for seeds in (ten, many))
        rows.append(
            {
                "neuron_pct": neurons,
                "lines": len(every),
                "code_pct": 100 * len(few & every) / len(every),
            }
        )
    return rows


def show(numbers: Any, section: Section) -> None:
    models = [model for own in numbers.values() for model in own]
    code, neurons = (
        span((one[key] for one in models), "{:.0f}%") for key in ("code_pct", "neuron_pct")
    )
    section.claim(
        "Ten inputs cover all code but few neurons",
        "100% of the code, and under 34% of the neurons",
        f"{code} of the code and {neurons} of the neurons, on {len(models)} models",
        [met(one["code_pct"] == 100 and one["neuron_pct"] < 34) for one in models],
    )
    rows = []
    for name, own in numbers.items():
        pairs = []
        for at, model, one in by_model(name, own):
            pairs.append((one["neuron_pct"], PUBLISHED["table6"]["neuron_coverage_pct"][name][at]))
            cells = (
                beside(f"{one['code_pct']:.0f}", 100),
                beside(f"{pairs[-1][0]:.1f}", pairs[-1][1]),
            )
            rows.append([NAMES[name], model, *cells])
        checks = [met(a < 34) if name in DIFFERENT else level(a, b, less=True) for a, b in pairs]
        ours, theirs = (span(side, "{:.1f}%") for side in zip(*pairs, strict=True))
        section.claim("Their neuron coverage is low", theirs, ours, checks, name)
    section.table(["Data set", "Model", "Code coverage, %", "Neuron coverage, %"], rows)
