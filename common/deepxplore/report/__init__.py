"""What people read: the console summary, the contact sheet and report.html."""

from pathlib import Path

from ..core.errors import reading
from ..core.files import write_atomically
from ..runs import layout
from ..runs.run import Run
from .answer import Answer


def write_report(run: Run, answer: Answer) -> Path:
    """Write report.html, and a contact sheet if the findings are pictures."""
    from .contact_sheet import contact_sheet
    from .page import render

    with reading(run.folder, "a run folder", layout.DAMAGED):
        page, sheet = render(run, answer), contact_sheet(run)
    try:
        write_atomically(run.folder / layout.REPORT, page.encode("utf-8", "replace"))
        if sheet:
            write_atomically(run.folder / layout.CONTACT_SHEET, sheet)
    except OSError as error:
        raise layout.unwritable(run.folder, error) from error
    return run.folder / layout.REPORT
