"""The verdict on a text model, in words."""

from dataclasses import replace
from itertools import zip_longest

from ....core.text import plural
from ....report.answer import Answer, Bar
from .. import words
from .record import STAGES, Estimate, LanguageCost, TextRecord

_PLACES = {
    "tokens": "in how it makes tokens",
    "template": "in its chat template",
    "stop": "in its stop tokens",
    "weights": "in its stored weights",
    "layers": "in its layers",
    "padding": "in a padded batch",
    "cache": "when it decodes from its cache",
    "context": "on long texts",
}
_OUTCOMES = {"same": "same", "departs": "departs", "skipped": "not checked", "open": "not decided"}
_NEXT_STEPS = {
    "broken": "Correct that in the conversion, and check again.",
    "lossy": "Quantise with more bits, or accept this cost with a lower --min-agreement.",
}


def _headline(check: TextRecord) -> str:
    if check.stage:
        at = f", at {check.layer}" if check.layer else ""
        return f"Broken: the copy departs from its source {_PLACES[check.stage]}{at}."
    line = words.headline(check)
    return line.replace("the answers", "the top tokens") if check.language else line


def _range(estimate: Estimate, style: str) -> str:
    return (
        f"{estimate.value:{style}} (95% interval {estimate.low:{style}} to {estimate.high:{style}})"
    )


def _language_facts(check: TextRecord, cost: LanguageCost) -> list[tuple[str, str]]:
    tokens = f"{plural(cost.tokens, 'token')} in {plural(check.seeds, 'text')}"
    places = [
        f"never in {len(one.tokens)}" if one.departs is None else f"at token {one.departs + 1}"
        for one in cost.continuations
    ]
    perplexities = "{:.4g} for the source and {:.4g} for the copy".format(*cost.perplexities)
    return [
        ("Equal top tokens", f"{_range(cost.top_tokens, '.1%')}, on {tokens}"),
        ("KL divergence", _range(cost.divergence, ".2g")),
        ("Perplexity", f"{perplexities}, a ratio of {_range(cost.perplexity_ratio, '.3f')}"),
        ("Greedy text departs", f"{', '.join(places)}, on {plural(len(places), 'prompt')}"),
    ]


def text_answer(check: TextRecord, search: Answer) -> Answer:
    facts = _language_facts(check, check.language) if check.language else words.facts(check)
    facts = [fact for fact in facts if fact[0] != "The copy"]
    if check.example is not None:
        shown = repr(check.example)
        facts.append(("Smallest example", shown if len(shown) <= 200 else "evidence/000000.txt"))
    lines = [line for line in (check.cause, _NEXT_STEPS.get(check.verdict)) if line]
    lines += words.explanation(check) if check.seeds_needed else []
    done = {stage.name: (_OUTCOMES[stage.outcome], stage.text) for stage in check.stages}
    stages = [(name, *done.get(name, ("not reached", ""))) for name in STAGES]
    rows = [f"  {label + ':':21}{text}" for label, text in facts]
    rows += [""] * bool(rows) + [
        f"  {name:10}{outcome}{f': {text}' * (text not in ('', check.cause))}"
        for name, outcome, text in stages
    ]
    last = next((one for one in check.stages[::-1] if one.outcome == "departs"), check.stages[-1])
    first = next(
        (at for at, (a, b) in enumerate(zip_longest(*last.pieces or ([], []))) if a != b), 0
    )
    context = {"stages": stages, "last": last, "first": first, "language": check.language}
    share = check.agreement or 0
    return Answer(
        replace(search.summary, notes=check.notes, warnings=[], failures=[]),
        _headline(check),
        [*lines, *(f"{label}: {text}." for label, text in facts)],
        "The two models' top tokens" if check.language else "The two models' answers on the seeds",
        [
            Bar(name, x, f"{x:.1%}")
            for name, x in (("equal", share), ("different", 1 - share))
            if check.seeds
        ],
        sections=[("check/text/section.html", context)],
        text=[_headline(check), *lines, "", *rows, *check.notes],
        roles=("Source", "Copy"),
    )
