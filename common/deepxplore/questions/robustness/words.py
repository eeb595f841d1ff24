"""The answer of a run with labels or conditions, in words."""

from collections import Counter

from ...core.text import plural, some_of
from ...judging.batch import ALREADY_DISAGREED, FOUND
from ...judging.truth import outcomes_text
from ...report.answer import MOST_BARS, Bar
from ...report.conditions import amount_text
from ...report.console import table
from ...runs.run import Run
from ..differ.census import real_rows
from .evidence import UNTOUCHED, Comparison, Figure, Robustness
from .examples import Example

_LISTED, _TABLE_ROWS = 3, 6


def measure(answer: Robustness) -> str:
    return "accuracy" if answer.labelled else "unchanged answers"


def strength(figure: Figure) -> str:
    return amount_text(figure.amount, figure.curve.unit)


def _where(test: Comparison) -> str:
    if test.amount is None:
        return f"on the {UNTOUCHED}"
    return f"under {test.condition} at {amount_text(test.amount, test.unit)}"


def _places(run: Run, tests: list[Comparison], model: int, word: str) -> str:
    places, names = [_where(test) for test in tests if test.model == model], run.model_names
    return f"{names[model]} is {word} than {names[0]} {some_of(places, _LISTED)}."


def _test_text(run: Run, test: Comparison) -> str:
    word, p = ("worse", test.p) if test.is_worse else ("better", test.p_better)
    return (
        f"{run.model_names[test.model]} is {word} {_where(test)}: {test.new:.1%} against "
        f"{test.old:.1%}; worse on {plural(test.worse, 'seed')} and better on {test.better:,} "
        f"(adjusted p = {p:.2g})."
    )


def figure_text(run: Run, answer: Robustness, figure: Figure) -> str:
    if figure.test:
        return _test_text(run, figure.test)
    before, after = answer.untouched[figure.model], figure.shares[figure.model]
    effect = (
        f"accuracy goes from {before:.1%} to {after:.1%}"
        if answer.labelled
        else f"it keeps its answer on {after:.1%} of the seeds"
    )
    return (
        f"{run.model_names[figure.model]} is most brittle under {figure.curve.title}: at "
        f"{strength(figure)}, {effect}."
    )


def verdict(run: Run, answer: Robustness) -> str:
    """One sentence: where a new model is worse, or else what hurts most."""
    names = run.model_names
    if worse := answer.regressions:
        return _places(run, worse, worse[0].model, "worse")
    if answer.comparisons and answer.seeds < answer.seeds_needed:
        return (
            f"Whether {' or '.join(names[1:])} is worse than {names[0]} is unproven: that takes at "
            f"least {answer.seeds_needed} labelled seeds, and there are {answer.seeds}."
        )
    if answer.comparisons:
        where = ", untouched or under any condition" if answer.curves else ""
        return (
            f"No sign that {' or '.join(names[1:])} is worse than {names[0]} on "
            f"{plural(answer.seeds, 'labelled seed')}{where}."
        )
    if not answer.curves:
        return (
            f"{names[0]} is right on {answer.untouched[0]:.1%} of {plural(answer.seeds, 'seed')}."
        )
    if not answer.figures:
        return f"No condition hurts {names[-1]} on {plural(answer.seeds, 'seed')}."
    return figure_text(run, answer, answer.figures[0])


def facts(run: Run, answer: Robustness) -> list[str]:
    names, lines = run.model_names, []
    if answer.labelled:
        shares = ", ".join(
            f"{n} {share:.1%}" for n, share in zip(names, answer.untouched, strict=True)
        )
        lines.append(f"Accuracy on {plural(answer.seeds, 'untouched seed')}: {shares}.")
    if all(precisions := run.info.get("map", [None])):
        means = (f"{name} {one['mean']:.3f}" for name, one in zip(names, precisions, strict=True))
        lines.append(f"mAP on them: {', '.join(means)}.")
    for status, what in ((ALREADY_DISAGREED, "Seeds on which they differ"), (FOUND, "Findings")):
        counts = Counter(line["outcome"] for line in run.rows(status) if "outcome" in line)
        if counts and not (status == ALREADY_DISAGREED and real_rows(run)):
            lines.append(f"{what}: {outcomes_text(counts)}.")
    lines += [_test_text(run, test) for test in answer.regressions]
    improved = sorted({test.model for test in answer.improvements})
    lines += [_places(run, answer.improvements, model, "better") for model in improved]
    hurt = [
        f"{run.oracle.answer_text(hit.label, run.domain['class_names'])} ({hit.untouched:.0%} to "
        f"{hit.changed:.0%} under {hit.condition} at {amount_text(hit.amount, hit.unit)}, "
        f"{hit.seeds:,} seeds)"
        for hit in answer.classes[:_LISTED]
    ]
    return [*lines, f"Classes that are hurt most: {'; '.join(hurt)}."] if hurt else lines


def condition_table(run: Run, answer: Robustness) -> list[str]:
    """The named conditions, and then those that hurt most."""
    rows = [[f"{measure(answer)} under", "at", *run.model_names]]
    for figure in answer.ranked[: max(_TABLE_ROWS, len(answer.figures))]:
        shares = (f"{share:6.1%}" for share in figure.shares)
        rows.append([figure.curve.title, strength(figure), *shares])
    return table(rows)


def example_table(run: Run, answer: Robustness, examples: list[Example]) -> list[str]:
    rows = [
        [
            f"{example.condition} at {strength(figure)}",
            str(run.folder / example.file),
            *([example.label or ""] if answer.labelled else []),
            *map(_change_text, example.seed_answers, example.answers),
        ]
        for figure in answer.figures
        for example in examples
        if example.shows(figure)
    ]
    head = ["example of", "file", *(["label"] if answer.labelled else []), *run.model_names]
    return table([head, *rows]) if rows else []


def _change_text(before: str, after: str) -> str:
    return after if after == before else f"{after} (was {before})"


def bars(run: Run, answer: Robustness) -> tuple[str, list[Bar]]:
    """The opening chart, with its caption."""
    names = run.model_names
    if not answer.curves:
        pairs = zip(names, answer.untouched, strict=True)
        return "Accuracy on the untouched seeds", [Bar(n, x, f"{x:.1%}") for n, x in pairs]
    shown = []
    for figure in answer.ranked[: max(1, MOST_BARS // len(names))]:
        title = f"{figure.curve.title} at {strength(figure)}"
        for name, share in zip(names, figure.shares, strict=True):
            shown.append(Bar(f"{title}: {name}" if names[1:] else title, share, f"{share:.1%}"))
    return f"{measure(answer).capitalize()} under the conditions that matter most", shown
