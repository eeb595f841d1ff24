"""`load_seeds`: what the readers take, and the findings of a run."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import is_run_folder
from ..core.resizing import Resizing
from ..core.shapes import image_shape
from ..models.base import Model
from ..readers.choosing import Wanted
from ..readers.seeds import Seeds
from ..readers.sources import check_path, read_seeds, read_several
from ..runs.run import Run
from .tables import wanted_columns


def load_seeds(
    source: Any,
    *,
    models: Sequence[Model] = (),
    ignore_columns: Collection[str] = (),
    input_size: tuple[int, int] | None = None,
    resize: str | None = None,
    label_column: str | None = None,
    keep_columns: Collection[str] = (),
    columns: Sequence[str] = (),
) -> Seeds:
    """Open a set of inputs. Large ones are read only as they are needed.

    Args:
        source: An array, DataFrame or `tf.data.Dataset`; or the path of a folder or zip of images,
            a table, or a .npy, .npz, HDF5 or idx file. "file.npz:name" picks one array.
            A `Run`, or its folder, gives its findings. Several inputs come as a dict of such
            sources by name, as a file whose arrays or columns are named like the models' inputs,
            or as "file.npz:name,name".
        models: Image files are brought to their input size, and tables are matched to their width.
        ignore_columns: Table columns that are not inputs, beside the usual label and id columns.
        input_size: The height and width at which to read image files instead.
        resize: How image files are resized: a Pillow filter such as "nearest" or "bicubic", or
            "tensorflow" for what `tf.image.resize` does. By default as the model whose size is
            used asks, or else "bilinear".
        label_column: A table's column that holds the labels, and so is no input.
        keep_columns: Table columns that are inputs, although they are named like a label or an id.
        columns: The names of the columns of a table that has no header.
    """
    wanted = wanted_columns(models, ignore_columns, keep_columns, label_column, columns)
    seeds = _open(source, models, wanted, input_size, resize)
    if resize and (not seeds.resized or seeds.resize_method != resize):
        raise InputError(f"--resize is for reading image files, not {seeds.source}. Leave it out.")
    return seeds


def _open(
    source: Any,
    models: Sequence[Model],
    wanted: Wanted,
    size: tuple[int, int] | None,
    resize: str | None,
) -> Seeds:
    if isinstance(source, Seeds):
        return source
    if isinstance(source, Run) or _is_run_folder(source):
        run = source if isinstance(source, Run) else Run(Path(source).expanduser())
        files = [finding.file for finding in run]
        return Seeds(run.space, files, lambda at: run.load(files[at]), f"The run {run.folder}")
    if several := _several_inputs(source, models, size, _resizing(None, resize)):
        return several
    model = _with_largest_images(models)
    shape = model.seed_shape if model else None
    if size:
        shape, model = (*size, image_shape(shape)[2]), None
    return read_seeds(source, shape, wanted, _resizing(model, resize))


def _with_largest_images(models: Sequence[Model]) -> Model | None:
    """Images are read for the model that takes the largest, so that none gets a blurred one."""
    return max(
        (model for model in models if model.seed_shape),
        key=lambda model: math.prod(side or 0 for side in image_shape(model.seed_shape)[:2]),
        default=None,
    )


def _resizing(model: Model | None, method: str | None) -> Resizing:
    own = model.preprocessing if model else None
    if own is None or own.size is None:
        return Resizing(method or Resizing.method)
    keeps_aspect = isinstance(own.resize, int)
    return Resizing(method or own.interpolation, centre=own.size if keeps_aspect else None)


def _several_inputs(
    source: Any,
    models: Sequence[Model],
    size: tuple[int, int] | None,
    resizing: Resizing,
) -> Seeds | None:
    declared = {model.name: model.input_shapes for model in models if model.input_shapes}

    def read(entry: Any, name: str) -> Seeds:
        shape = next((own[name] for own in declared.values() if name in own), None)
        is_table = hasattr(entry, "columns") or (shape is not None and len(shape) < 2)
        if size and not is_table:
            shape = (*size, image_shape(shape)[2])
        width = shape[0] if shape and len(shape) == 1 else None
        wanted = Wanted(width=width, refuses_missing=models[0].name if models else "")
        return read_seeds(entry, shape, wanted, resizing)

    return read_several(source, declared, read)


def check_source(source: Any) -> None:
    """Refuse a path that is missing or beyond a limit, before models take seconds to load."""
    if isinstance(source, str | Path) and not _is_run_folder(source):
        check_path(source)


def _is_run_folder(source: Any) -> bool:
    return isinstance(source, str | Path) and is_run_folder(Path(source).expanduser())
