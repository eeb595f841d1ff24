"""`deepxplore replay`, `deepxplore resume` and `deepxplore report`."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from ..api.replay import replay
from ..api.resume import resume
from ..api.run import Run
from ..core.devices import hide_gpus
from ..core.text import printable
from ..report.console import console_text
from . import options, search
from .output import give


def add_to(commands: Any) -> None:
    parser = _command(commands, "replay", _replay)
    parser.add_argument(
        "--models",
        nargs="+",
        metavar="MODEL",
        help="try the findings on other models, such as retrained ones, as a regression test",
    )
    parser.add_argument(
        "--expect",
        choices=("disagree", "agree"),
        help="what passes (default: agree with --models, else disagree)",
    )
    options.add_model_options(parser)
    options.add_device(parser.add_argument)
    options.add_results(parser.add_argument)
    parser = _command(commands, "resume", _resume)
    options.add_allow_code(parser)
    options.add_running_options(parser.add_argument)

    parser = _command(commands, "report", _report)
    options.add_markdown(parser.add_argument)


def _command(commands: Any, name: str, handler: Any) -> Any:
    parser = commands.add_parser(name)
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.set_defaults(handler=handler)
    return parser


def _replay(arguments: Namespace) -> int:
    if arguments.device == "cpu":
        hide_gpus()
    result = replay(
        arguments.run,
        arguments.models,
        preprocess=arguments.preprocess,
        allow_code=arguments.allow_code,
        device=arguments.device or "auto",
    )
    expect_agreement = (arguments.expect or ("agree" if arguments.models else "")) == "agree"
    unexpected = result.confirmed if expect_agreement else result.agreed
    # With no findings, other models have been tried on nothing.
    untried = not result.total and bool(
        arguments.models or arguments.expect or not Run(arguments.run).complete
    )
    passed = not unexpected and not result.problems and not untried
    confirmed, agreed = len(result.confirmed), len(result.agreed)
    if expect_agreement:
        lines = [f"The models now agree on {agreed:,} of {result.total:,} findings."]
    else:
        lines = [f"{confirmed:,} of {result.total:,} findings confirmed."]
    if untried:
        lines = ["The run has no findings to replay, so this proves nothing."]
    if unexpected:
        verb = "still disagree" if expect_agreement else "agree"
        ids = ", ".join(map(str, unexpected[:20])) + (", ..." if len(unexpected) > 20 else "")
        lines.append(f"The models {verb} on {len(unexpected):,}: {ids}")
    lines += [f"Finding {id_}: {text}" for id_, text in list(result.problems.items())[:20]]
    data = {"passed": passed, "total": result.total, **asdict(result)}
    give(arguments, printable("\n".join(lines + result.notes)), data, f"Replay of {arguments.run}")
    return int(not passed)


def _resume(arguments: Namespace) -> int:
    run, running = Run(arguments.run), search.running_of(arguments)
    with search.chatter_aside(arguments):
        run = resume(run, running, keep_device=arguments.device is None)
    return search.show(run, arguments)


def _report(arguments: Namespace) -> int:
    run = Run(arguments.run)
    run.write_report()
    give(arguments, console_text(run, run.answer), None, run)
    return 0
