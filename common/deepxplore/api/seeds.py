"""`load_seeds`: what the readers take, and the findings of a run."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..core.seeds import Seeds
from ..core.shapes import Shape, image_shape
from ..models.base import Model
from ..readers.sources import check_path, read_seeds
from ..runs import layout
from ..runs.run import Run


def load_seeds(
    source: Any,
    *,
    models: Sequence[Model] = (),
    ignore_columns: Collection[str] = (),
    input_size: tuple[int, int] | None = None,
) -> Seeds:
    """Open a set of inputs. Large ones are read only as they are needed.

    Args:
        source: An array, DataFrame or `tf.data.Dataset`; or the path of a folder or zip of images,
            a table, or a .npy, .npz, HDF5 or idx file. "file.npz:name" picks one array.
            A `Run`, or its folder, gives its findings.
        models: Image files are brought to their input size, and tables are matched to their width.
        ignore_columns: Table columns that are not inputs, beside the usual label and id columns.
        input_size: The height and width at which to read image files instead.
    """
    if isinstance(source, Seeds):
        return source
    if isinstance(source, Run) or _is_run_folder(source):
        run = source if isinstance(source, Run) else Run(Path(source).expanduser())
        files = [finding.file for finding in run]
        return Seeds(run.space, files, lambda at: run.load(files[at]), f"The run {run.folder}")
    return read_seeds(source, _expected_shape(models, input_size), ignore_columns)


def _expected_shape(models: Sequence[Model], size: tuple[int, int] | None) -> Shape | None:
    """Images are read for the model that takes the largest, so that none gets a blurred one."""
    shapes = [model.seed_shape for model in models if model.seed_shape]
    largest = max(
        shapes, key=lambda own: math.prod(n or 0 for n in image_shape(own)[:2]), default=None
    )
    return (*size, image_shape(largest)[2]) if size else largest


def check_source(source: Any) -> None:
    """Refuse a path that is missing or beyond a limit, before models take seconds to load."""
    if isinstance(source, str | Path) and not _is_run_folder(source):
        check_path(source)


def _is_run_folder(source: Any) -> bool:
    return isinstance(source, str | Path) and layout.is_run(Path(source).expanduser())
