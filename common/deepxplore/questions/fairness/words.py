"""The answer of `fairness`. Unless the favourable decision is known, its words hold either way."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ...core.text import plural, some_of
from ...judging.truth import interval
from ...report.answer import Answer
from ...report.console import table
from ...runs.run import Run
from ..differ.census import Direction, real_rows
from ..differ.words import direction_text, rate_text
from .groups import MEAN, Gap, Group, Groups, read_groups
from .tables import group_tables, number, rate_bars

_LEAST_PART_OF_GAP = 0.25


def fairness_answer(run: Run, follow: Sequence[str], answer: Answer) -> Answer:
    real, evidence = real_rows(run), read_groups(run)
    assert real
    protected = " or ".join(evidence.tied)
    count = f"The decision of {run.model_names[0]} depends on {protected} in {rate_text(real)}."
    ignored = evidence.ignored and not run.counts["found"]
    if evidence.withheld:
        count += f" That is so by construction: the model never gets {protected}."
    elif ignored:
        count += (
            f" No output moved with {protected}: a model that ignores it gets 0 by construction."
        )

    gaps = sorted(evidence.gaps, key=lambda gap: (not gap.clear, not gap.significant))
    rates = [sentence for gap in gaps for sentence in _gap_sentences(run, evidence, gap)]
    flips = _flip_sentences(run, evidence)
    # A few flips must not hide a wide gap, which may run the other way.
    wide = any(
        gap.clear
        and gap.decision != MEAN
        and real.rate < _LEAST_PART_OF_GAP * (gap.higher - gap.lower)
        for gap in gaps
    )
    first, last = (rates, flips) if rates and (wide or not real.differing) else (flips, rates)
    facts = [*first, count, *last]
    title = facts.pop(0)
    if gaps:
        facts += _favourable_sentences(evidence)
        caption, bars = rate_bars(evidence, gaps[0])
    else:
        facts.append(
            "The groups' rates were not compared, so proxies go unseen. That takes a new run, on "
            "one output that is a class, labels or a value."
        )
        caption, bars = "The share of real rows that a protected column decides", answer.bars
    # The directions of all groups together would read as even-handed.
    pooled = direction_text(run, real.directions)
    facts += [fact for fact in answer.facts if not (pooled and pooled in fact)]
    facts += [] if ignored else _tie_sentences(evidence, follow)
    tables = group_tables(run, evidence)
    return replace(
        answer,
        title=title,
        facts=facts,
        caption=caption,
        bars=bars,
        tables=[*([f"{name}:", *table(rows)] for name, rows in tables.items()), *answer.tables],
        sections=[("fairness/section.html", {"tables": tables}), *answer.sections],
    )


def _who(column: str, value: str) -> str:
    """Words such as "female" speak for themselves, and codes do not."""
    is_word = len(value) > 3 and value.isalpha() and value not in ("True", "False")
    return value if is_word else f"{column} {value}"


def _what(decision: str) -> str:
    return f"class {decision}" if decision.isdecimal() else decision


def _gap_sentences(run: Run, evidence: Groups, gap: Gap) -> list[str]:
    model = run.model_names[0]
    low, high = _who(gap.column, gap.group), _who(gap.column, gap.reference)
    if gap.decision == MEAN:
        gives = (
            f"gives {low} a mean of {number(gap.lower)}, against {number(gap.higher)} for {high}"
        )
        verdict = (
            "clearly more than the tolerance" if gap.clear else "not clearly over the tolerance"
        )
        size = "The means are apart by an amount that is"
    else:
        gives = (
            f"gives {_what(gap.decision)} to {gap.lower:.1%} of {low} rows, against "
            f"{gap.higher:.1%} of {high} rows"
        )
        verdict = "clearly under four fifths" if gap.clear else "not clearly under four fifths"
        if not gap.interval:
            return [f"Model {model} gives {_what(gap.decision)} to no group of {gap.column}."]
        limits = f"95% interval {gap.interval[0]:.2f} to {gap.interval[1]:.2f}"
        size = f"The ratio is {gap.lower / gap.higher:.2f} ({limits}), which is"
    if not gap.significant:
        return [f"Model {model} {gives}, which chance could explain.", f"{size} {verdict}."]
    if evidence.favourable:
        gives = f"is harder on {high if evidence.favourable == 'lower' else low}: it {gives}"
    return [f"Model {model} {gives}.", f"{size} {verdict}.", _proxy_sentence(gap)]


def _proxy_sentence(gap: Gap) -> str:
    if not gap.proxies:
        return f"No other column was shown to carry a tenth of that difference for {gap.column}."
    shares = [
        f"{min(proxy.share, 1):.0%} for {some_of(proxy.columns, 3).replace(', ', ' with ')}"
        for proxy in gap.proxies
    ]
    return (
        f"Shuffling a proxy for {gap.column} across the two groups removes this much of the "
        f"difference: {some_of(shares, 5)}."
    )


def _decision(run: Run, answer: int | str | None) -> str:
    return run.oracle.answer_text(answer, run.domain["class_names"]).strip()


def _flip_sentences(run: Run, evidence: Groups) -> list[str]:
    """Who gets what, where a row and its twin are decided differently."""
    ways = [(group, way) for group in evidence.groups for way in group.directions]
    if not ways:
        return []
    model, groups = run.model_names[0], evidence.groups
    ends = {end for _, way in ways for end in (way.before, way.after)} - {None}
    if len(groups) == 2 and len(ends) <= 2:
        return [_two_groups(run, evidence, ways)]
    losses = [pair for pair in ways if _decision(run, pair[1].after) == evidence.favourable]
    group, way = max(losses or ways, key=_surest_share)
    who, gets = _who(group.column, group.value), _what(_decision(run, way.after))
    gets = (
        f"a {gets} value"
        if way.before is None
        else f"{gets}, not {_what(_decision(run, way.before))},"
    )
    change = f"{way.rows:,} of {plural(group.rows, 'row')} would get {gets} in another group"
    if losses:
        return [f"Under model {model}, {who} loses most often: {change}."]
    return [f"Under model {model}, the decision changes most often for {who}: {change}."]


def _surest_share(pair: tuple[Group, Direction]) -> float:
    """The lower limit of the share, so that a tiny group does not lead by chance."""
    group, way = pair
    return interval(way.rows, group.rows)[0]


def _two_groups(run: Run, evidence: Groups, ways: list[tuple[Group, Direction]]) -> str:
    first = ways[0][1]
    if first.before is None:
        decision = evidence.favourable or "higher"
        gets = f"the {decision} value"
    else:
        ends = [_decision(run, end) for end in sorted([first.before, int(first.after)])]
        decision = evidence.favourable if evidence.favourable in ends else ends[1]
        gets = _what(decision)
    names = [_who(group.column, group.value) for group in evidence.groups]
    wins = Counter[int]()
    for group, way in ways:
        side = evidence.groups.index(group)
        wins[1 - side if _decision(run, way.after) == decision else side] += way.rows
    [(side, count)], total = wins.most_common(1), wins.total()
    winner, loser, model = names[side], names[1 - side], run.model_names[0]
    rows = (
        f"all {total:,} rows" if count == total > 1 else f"{count:,} of the {plural(total, 'row')}"
    )
    text = f"in {rows} that {ways[0][0].column} decides, {winner} gets {gets} and {loser} does not"
    if decision == evidence.favourable and (count == total or interval(count, total)[0] > 0.5):
        return f"Model {model} favours {winner} over {loser}: {text}."
    return f"Under model {model}, {text}."


def _favourable_sentences(evidence: Groups) -> list[str]:
    if evidence.favourable_by_name:
        return [
            f"By the names of the classes, {evidence.favourable} is taken to be the favourable "
            "one. If it is not, give --favourable."
        ]
    return [] if evidence.favourable else ["--favourable names the decision that people want."]


def _tie_sentences(evidence: Groups, follow: Sequence[str]) -> list[str]:
    advice = "--follow lets such a column change with it"
    advice = f"{', '.join(follow)} changed with it" if follow else advice
    return [
        f"Tied to {name} in the data: {some_of(others, 5)}. So some twins are unlikely people; "
        f"{advice}."
        for name, others in evidence.tied.items()
        if others
    ]
