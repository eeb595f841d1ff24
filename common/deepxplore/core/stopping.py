"""Ends the work cleanly on Ctrl-C, on SIGTERM, and when a model does not return.

This is imported before anything slow, so it uses the standard library alone.
"""

import atexit
import faulthandler
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from .errors import log

GRACE_SECONDS = 10.0
_LOADING_THRESHOLD, _USUAL_THRESHOLD = 200_000, 700
_as_command = ContextVar("as_command", default=False)


class Overdue(BaseException):
    """Not an `Exception`, which would count as the model's failure on one input."""


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _handling(number: int, handler: Any) -> Iterator[None]:
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL if before is None else before)


def prepare_if_command() -> None:
    """Spares a command the traceback if Ctrl-C comes while the package is being imported.

    A framework makes millions of objects that stay, and looking for garbage among them would add
    seconds to its start and end.
    """
    program = Path(sys.argv[0]).stem if sys.argv else ""
    if program == "-m":
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    usual = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        causes = (error, error.__cause__, error.__context__)
        if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
            print("Interrupted.", file=sys.stderr)
            raise SystemExit(128 + signal.SIGINT)
        usual(kind, error, traceback)

    if program in ("deepxplore", "gen_diff"):
        sys.excepthook = hook
        gc.set_threshold(_LOADING_THRESHOLD)
        atexit.register(gc.freeze)


def end_of_loading() -> None:
    """From here on garbage holds batches, so it must be collected as usual."""
    if gc.get_threshold()[0] == _LOADING_THRESHOLD:
        gc.collect(0)
        gc.freeze()
        gc.set_threshold(_USUAL_THRESHOLD)


@contextmanager
def as_command() -> Iterator[list[int]]:
    """SIGTERM acts like Ctrl-C, and a hang may end the process. Yields the signals received."""
    received: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        stack.callback(_as_command.reset, _as_command.set(True))
        for number in (signal.SIGINT, signal.SIGTERM) if _is_main_thread() else ():
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.enter_context(_handling(number, interrupt))
        if _is_main_thread() and os.name == "posix":
            stack.enter_context(_exiting_if_unheard(received))
        yield received


@contextmanager
def _exiting_if_unheard(received: list[int]) -> Iterator[None]:
    """Python runs no signal handler while native code hangs, so a thread listens too."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    done = threading.Event()

    def listen() -> None:
        with os.fdopen(reader, "rb", 0) as signals:
            while byte := signals.read(1):
                ending = byte[0] in (signal.SIGINT, signal.SIGTERM)
                if ending and not done.wait(GRACE_SECONDS) and not received:
                    os._exit(128 + byte[0])

    threading.Thread(target=listen, daemon=True).start()
    before = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield
    finally:
        done.set()
        signal.set_wakeup_fd(before)
        os.close(writer)


@contextmanager
def keeping_sigterm() -> Iterator[None]:
    """Restores the SIGTERM handler after a library has replaced it."""
    with ExitStack() as stack:
        if _is_main_thread():
            stack.enter_context(_handling(signal.SIGTERM, signal.getsignal(signal.SIGTERM)))
        yield


@contextmanager
def at_most(seconds: float | None) -> Iterator[None]:
    """Raises `Overdue` in work that takes longer.

    Native code cannot be interrupted. If it still hangs after the grace period, a command exits
    with status 1.
    """
    if seconds is None or seconds > 1e8 or not _is_main_thread() or os.name != "posix":
        yield
        return
    done, thread = threading.Event(), threading.get_ident()

    def overdue(number: int, frame: Any) -> None:
        if not done.is_set():
            raise Overdue

    def watch() -> None:
        if not done.wait(seconds):
            signal.pthread_kill(thread, signal.SIGALRM)
        if not done.wait(GRACE_SECONDS / 2):
            log.warning(
                "A model hangs in native code, past the time limit. What the run folder lists is "
                "safe, and `deepxplore resume` goes on from there."
            )

    watcher = threading.Thread(target=watch, daemon=True)
    with _handling(signal.SIGALRM, overdue), ExitStack() as stack:
        if _as_command.get():  # Unlike a thread of ours, this needs no interpreter lock.
            sink = stack.enter_context(Path(os.devnull).open("w"))
            faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=sink)
            stack.callback(faulthandler.cancel_dump_traceback_later)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
