"""Entry points. Exit status: 0 done, 1 a check failed, 2 bad input, 130 and 143 stopped."""

import errno
import io
import logging
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from ..core.environment import QuietTensorFlow
from ..core.errors import InputError, brief, log
from ..core.stopping import as_command
from ..core.text import printable, without_option
from .commands import parser_for


def main(arguments: Sequence[str] | None = None) -> int:
    """The `deepxplore` command."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if QuietTensorFlow not in sys.meta_path:
        sys.meta_path.insert(0, QuietTensorFlow)

    def command() -> int:
        options = parser_for(words or ["--help"]).parse_args(words or ["--help"])
        from .output import check_summary_file

        options.command_line = _repeatable(["deepxplore", *words])
        check_summary_file(options)
        return int(options.handler(options))

    return _guarded(command)


def gen_diff(dataset: str, arguments: Sequence[str] | None = None) -> int:
    """The `gen_diff.py` of a data set."""
    words = list(sys.argv[1:] if arguments is None else arguments)

    def command() -> int:
        from ..toolkit.dataset import load_dataset
        from . import paper_command, search
        from .output import check_summary_file

        options = paper_command.parse(chosen := load_dataset(dataset), words)
        options.command_line = _repeatable(["python", "gen_diff.py", *words])
        check_summary_file(options)
        return search.search(options, None, partial(paper_command.beside_the_paper, chosen))

    return _guarded(command)


def _repeatable(words: list[str]) -> str:
    """Without --out, since a run folder cannot be used twice."""
    return shlex.join(without_option(words, "--out"))


def _guarded(command: Callable[[], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A legacy console has no λ.
    handler, level, propagate = logging.StreamHandler(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with as_command() as signals:
            return _exit_status(command, signals)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def _exit_status(command: Callable[[], int], signals: list[int]) -> int:
    try:
        try:
            return command()
        finally:
            sys.stdout.flush()
    except (KeyboardInterrupt, Exception) as error:
        # A library that is interrupted, such as while it is imported, may raise anything.
        if signals or isinstance(error, KeyboardInterrupt):
            advice = error if isinstance(error, KeyboardInterrupt) else ""
            return _say(f"Interrupted. {advice}", 128 + next(iter(signals), signal.SIGINT))
        if isinstance(error, InputError):
            return _say(f"error: {printable(str(error))}", 2)
        if isinstance(error, BrokenPipeError):  # As after `| head`.
            _drop_unwritten_output()
            return 141
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _say(f"error: The output cannot be written ({brief(error)}). Make room.", 2)
        raise


def _say(message: str, status: int) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr)
    _drop_unwritten_output()
    return status


def _drop_unwritten_output() -> None:
    """Python would try again on exit, complain, and change the exit status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
