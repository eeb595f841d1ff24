"""Ten random test inputs at t = 0.75. Code coverage is measured with coverage.py: of the lines of
Keras and of the model's own code that eager inference runs on 100 inputs (20 for ImageNet), the
share that the ten run."""

from typing import Any

import deepxplore as dx

from .lab import ALL, Lab, everything
from .section import DIFFERENT, PUBLISHED, Section, listing, near
from .shared import percent

TITLE = "Table 6: code coverage and neuron coverage"
DATASETS = ALL
WHY = """The levels depend on which ten inputs are drawn. On MNIST and PDF, where we have the
authors' weights, they are within about 15% of the published ones. The point of the table holds on
every model."""


def _lines_run(model: Any, inputs: dx.Array) -> set[tuple[str, int]]:
    import coverage

    prepared = model.inspection.arrange(inputs)
    model.network(prepared[:2])  # Lines that only build the model do not count.
    tracer = coverage.Coverage(
        None, include=["*/keras/*", "*/models.py", "*/vit.py"], config_file=False
    )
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
    rows, published = [], PUBLISHED["table6"]["neuron_coverage_pct"]
    for name, models in numbers.items():
        ours, code = ([model[key] for model in models] for key in ("neuron_pct", "code_pct"))
        checks = [near(own, other) for own, other in zip(ours, published[name], strict=True)]
        claim = f"Table 6: neuron coverage in % of ten inputs, {name}"
        section.claim(
            claim,
            listing(published[name]),
            listing(ours, "{:.1f}"),
            checks,
            DIFFERENT.get(name, ""),
        )
        rows.append(
            [
                name,
                "100",
                listing(code, "{:.0f}"),
                listing(m["lines"] for m in models),
                listing(published[name]),
                listing(ours, "{:.1f}"),
            ]
        )
    models = [model for own in numbers.values() for model in own]
    least, most = min(m["code_pct"] for m in models), max(m["neuron_pct"] for m in models)
    summary = f"code at least {least:.0f}%, neurons at most {most:.0f}%"
    checks = [model["code_pct"] == 100 and model["neuron_pct"] < 34 for model in models]
    section.claim(
        "Table 6: ten inputs cover all code but few neurons",
        "code 100%, neurons under 34%",
        summary,
        checks,
    )
    section.table(["Data set", "Their code %", "Ours", "Lines", "Their neuron %", "Ours"], rows)
