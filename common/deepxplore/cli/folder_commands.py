"""Commands on a run folder."""

import contextlib
import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..errors import InputError, reading
from ..models.loading import names_code
from ..runs import layout
from ..runs.replay import replay
from ..runs.run import Run
from . import options, request


def add_to(commands: Any) -> None:
    parser = _command(commands, "replay", "check a run's findings again from its files", _replay)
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
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    _command(commands, "report", "write a run's report.html again", _report)
    parser = _command(commands, "resume", "finish a run that was interrupted", _resume)
    options.add_allow_code(parser)
    options.add_result_options(parser.add_argument)


def _command(commands: Any, name: str, text: str, handler: Any) -> Any:
    parser = commands.add_parser(name, help=text, description=text)
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.set_defaults(handler=handler)
    return parser


def _replay(arguments: Namespace) -> int:
    from ..report.console import printable

    result = replay(
        arguments.run,
        arguments.models,
        preprocess=arguments.preprocess,
        allow_code=arguments.allow_code,
    )
    expect_agreement = (arguments.expect or ("agree" if arguments.models else "")) == "agree"
    unexpected = result.confirmed if expect_agreement else result.agreed
    passed = not unexpected and not result.problems
    if arguments.json:
        print(json.dumps({"passed": passed, "total": result.total, **asdict(result)}))
        return int(not passed)
    confirmed, agreed = len(result.confirmed), len(result.agreed)
    if expect_agreement:
        lines = [f"The models now agree on {agreed:,} of {result.total:,} findings."]
    else:
        lines = [f"{confirmed:,} of {result.total:,} findings confirmed."]
    if unexpected:
        verb = "still disagree" if expect_agreement else "agree"
        ids = ", ".join(map(str, unexpected[:20])) + (", ..." if len(unexpected) > 20 else "")
        lines.append(f"The models {verb} on {len(unexpected):,}: {ids}")
    lines += [f"Finding {id_}: {text}" for id_, text in list(result.problems.items())[:20]]
    print(printable("\n".join(lines + result.notes)))
    return int(not passed)


def _resume(arguments: Namespace) -> int:
    run = Run(arguments.run)
    if run.complete:
        return request.show(run, arguments)
    if "request" not in run.info:
        raise InputError(
            f"{run.folder} was started from Python. Repeat that call to dx.explore, with "
            "out= this folder and resume=True."
        )
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        stored, folder = run.info["request"]["options"], Path(run.info["request"]["folder"])
        # The folder's own word on running code does not count.
        again = Namespace(**stored | vars(arguments) | {"out": str(run.folder.resolve())})
        for source in stored.get("models", ()):
            if not arguments.allow_code and names_code(source):
                raise InputError(
                    f"{run.folder} runs the Python code {source}. If you trust it, pass "
                    "--allow-code."
                )
    with contextlib.chdir(folder if folder.is_dir() else "."):
        return request.search(again, resume=True)


def _report(arguments: Namespace) -> int:
    from ..report import write_report
    from ..report.console import console_text

    run = Run(arguments.run)
    write_report(run)
    print(console_text(run))
    return 0
