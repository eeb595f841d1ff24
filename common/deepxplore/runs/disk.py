"""Writes files and journal lines in order, in a thread, while the search goes on."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

Content = bytes | Callable[[], bytes]
"""A function is called in the thread, which pays off where it frees the interpreter."""


class Disk:
    """Nothing is written after an error, which the next call of `start` or `finish` raises."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[str | BinaryIO, Content]] = []
        self._writing: Future[None] | None = None

    def add(self, target: str | BinaryIO, content: Content) -> None:
        """`target` is the path of a new file, or an open journal without a buffer."""
        self._waiting.append((target, content))

    def start(self) -> None:
        if self._waiting:
            self._wait()
            waiting, self._waiting = self._waiting, []
            self._writing = self._thread.submit(_write_all, waiting)

    def finish(self) -> None:
        self.start()
        self._wait()

    def close(self) -> None:
        self._thread.shutdown()

    def _wait(self) -> None:
        if self._writing:
            self._writing.result()


def _write_all(waiting: list[tuple[str | BinaryIO, Content]]) -> None:
    for target, content in waiting:
        content = content() if callable(content) else content
        if isinstance(target, str):
            with open(target, "wb", 0) as file:  # noqa: PTH123 (pathlib would double the time)
                _write(file, content)
        else:
            _write(target, content)


def _write(file: BinaryIO, content: bytes) -> None:
    while content:  # A nearly full disk takes a part, and then raises.
        content = content[file.write(content) :]
