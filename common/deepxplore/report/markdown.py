"""A short summary in Markdown, for a pull request or the page of a CI job."""

import re

from ..core.text import printable
from ..runs.run import Run
from .answer import Answer
from .paths import without_paths
from .summary import origin


def escaped(text: str) -> str:
    """Users' names must not become markup, links or mentions."""
    text = re.sub(r"([\\`*_\[\]<>|~#&$!])", r"\\\1", " ".join(printable(text).split()))
    return re.sub(r"(@|:(?=//)|www(?=\.))", "\\1\N{WORD JOINER}", text)


def as_printed(title: str, text: str) -> str:
    """What a command printed, as a block of code."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    title, text = map(without_paths(None), (title, text))
    return f"### {escaped(title)}\n\n{fence}text\n{text.strip()}\n{fence}\n"


def markdown(run: Run, answer: Answer) -> str:
    private = without_paths(run)

    def shown(text: str) -> str:
        return escaped(private(text))

    table = [f"| {shown(answer.caption)} | |", "| --- | ---: |"]
    table += [f"| {shown(bar.label)} | {bar.text} |" for bar in answer.bars]
    blocks = [
        f"### {shown(answer.title)}",
        *(f"**Warning:** {shown(warning)}" for warning in answer.summary.warnings),
        "\n".join(f"- {shown(fact)}" for fact in answer.all_facts),
        "\n".join(table) * bool(answer.bars),
        " · ".join(f"{label}: {shown(text)}" for label, text in origin(run, answer.roles).items()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
