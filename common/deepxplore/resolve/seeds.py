"""Opens seeds. Every guess about them is made here or beside it, and recorded in a `SeedsSpec`."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..core import errors
from ..core.errors import InputError
from ..core.files import is_run_folder
from ..models.base import Model
from ..readers.dates import DateOrder
from ..readers.images import ImageFiles
from ..readers.ranges import Values
from ..readers.seeds import Seeds
from ..readers.sheets import Sheet
from ..readers.sources import check_path, open_source
from ..readers.spec import Layout, SeedsSpec
from ..runs.run import Run
from .arrays import resolve_array
from .images import largest_consumer, resolve_images
from .kinds import open_seeds
from .reading import Consumer, Reading
from .several import resolve_several
from .tables import resolve_table


def resolve_seeds(
    source: Any, models: Sequence[Consumer], reading: Reading, stored: SeedsSpec | None = None
) -> tuple[Seeds, SeedsSpec]:
    """The seeds, and how they were read. With `stored`, nothing is guessed and no model runs."""
    if isinstance(source, Run) or _is_run_folder(source):
        run = source if isinstance(source, Run) else Run(Path(source).expanduser())
        files = [finding.file for finding in run]
        source = Seeds(run.space, files, lambda at: run.load(files[at]), f"The run {run.folder}")
    if ready := source if isinstance(source, Seeds) else open_seeds(source, models, reading):
        seeds, spec = ready, stored or SeedsSpec()
    else:
        several = resolve_several(source, models, reading, stored, _resolve_one)
        seeds, spec = several or _resolve_one(source, models, reading, stored)
    if reading.resize and (not seeds.resized or seeds.resize_method != reading.resize):
        raise InputError(f"--resize is for reading image files, not {seeds.source}. Leave it out.")
    return seeds, spec


def _resolve_one(
    source: Any, models: Sequence[Consumer], reading: Reading, stored: SeedsSpec | None
) -> tuple[Seeds, SeedsSpec]:
    if not isinstance(source, Values):
        model = largest_consumer(models)
        source = open_source(source, model.seed_shape if model else None)
    if isinstance(source, Values):
        return resolve_array(source, models, reading, stored)
    if isinstance(source, ImageFiles):
        return resolve_images(source, models, reading, stored)
    name = source.source if isinstance(source, Sheet) else source
    with errors.reading(name, "a table", "Save it again."):
        return resolve_table(source, models, reading, stored)


def load_seeds(
    source: Any,
    *,
    models: Sequence[Model | Consumer] = (),
    ignore_columns: Collection[str] = (),
    input_size: tuple[int, int] | None = None,
    resize: str | None = None,
    label_column: str | None = None,
    keep_columns: Collection[str] = (),
    columns: Sequence[str] = (),
    layout: Layout | None = None,
    pictures: bool | None = None,
    header_rows: int | None = None,
    dates: DateOrder | None = None,
) -> Seeds:
    """Open a set of inputs. Large ones are read only as they are needed.

    Args:
        source: An array, DataFrame or `tf.data.Dataset`; or the path of a folder or zip of images,
            a table, or a .npy, .npz, HDF5 or idx file. "file.npz:name" picks one array.
            A `Run`, or its folder, gives its findings. Several inputs come as a dict of such
            sources by name, as a file whose arrays or columns are named like the models' inputs,
            or as "file.npz:name,name". Texts come as a list, "file.csv:column" or JSON Lines, and
            for a model that takes text also as a file with one per line.
        models: Image files are brought to their input size, and tables are matched to their width.
        ignore_columns: Table columns that are not inputs, beside the usual label and id columns.
        input_size: The height and width at which to read image files instead.
        resize: How image files are resized: a Pillow filter such as "nearest" or "bicubic", or
            "tensorflow" for what `tf.image.resize` does. By default as the model whose size is
            used asks, or else "bilinear".
        label_column: A table's column that holds the labels, and so is no input.
        keep_columns: Table columns to keep, although they are named like a label or an id, or no
            model reads them. A model that does not take them does not get them.
        columns: The names of the columns of a table that has no header.
        layout: Where the models take a picture's channels, "first" or "last". It also settles
            where an array has them, if its shape allows both.
        pictures: Whether an array holds pictures. By default its values decide.
        header_rows: How many rows of a table's file are its header: 0, 1, or 2 with a row of units.
        dates: How a table writes a date such as 01/02/03: "dmy", "mdy" or "ymd". With "text",
            such cells are categories.
    """
    reading = Reading(
        ignore_columns=ignore_columns,
        keep_columns=keep_columns,
        columns=columns,
        label_column=label_column,
        input_size=input_size,
        resize=resize,
        layout=layout,
        pictures=pictures,
        header_rows=header_rows,
        dates=dates,
    )
    loaded = [model.loaded if isinstance(model, Model) else model for model in models]
    return resolve_seeds(source, loaded, reading)[0]


def check_source(source: Any) -> None:
    """Refuse a path that is missing or beyond a limit, before models take seconds to load."""
    if isinstance(source, str | Path) and not _is_run_folder(source):
        check_path(source)


def _is_run_folder(source: Any) -> bool:
    return isinstance(source, str | Path) and is_run_folder(Path(source).expanduser())
