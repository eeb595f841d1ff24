"""What a command gives out: text or JSON on the console, and a summary in Markdown."""

import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..api.run import Run
from ..core.errors import InputError, brief


def check_summary_file(options: Namespace) -> None:
    """Before the work, which may be long."""
    if name := getattr(options, "markdown", None):
        path = Path(name).resolve()
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(
                f"{name} cannot be written. Give --markdown a file in a folder that exists."
            )


def give(options: Namespace, text: str, data: Any, about: Run | str) -> None:
    """`about` is the run to sum up, or else a title for the text."""
    print(json.dumps(data) if getattr(options, "json", False) else text)
    if not options.markdown:
        return
    from ..report.markdown import as_printed, markdown

    summary = markdown(about, about.answer) if isinstance(about, Run) else as_printed(about, text)
    try:
        with Path(options.markdown).open("a", encoding="utf-8", errors="replace") as file:
            file.write(summary + "\n")
    except OSError as error:
        raise InputError(
            f"{options.markdown} cannot be written ({brief(error)}). Make room."
        ) from error
