"""`timm:NAME` and `hf:NAME`, where NAME is on the model hub or is a folder."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .....core.errors import InputError, needs_extra, reading
from .....core.files import file_hash
from ...base import Adapter, Input, Loading
from ..module import PyTorch
from ..quiet import quietly, switched_off
from .files import CONFIG, Files, Published

_PREFIXES = ("timm:", "hf:")


class Hub(PyTorch):
    def __init__(self, source: str | Path, loading: Loading, files: Files | None = None) -> None:
        self._text = str(source) if isinstance(source, str) else f"hf:{source.resolve()}"
        prefix, _, name = self._text.partition(":")
        timm_name = name if prefix == "timm" and not {"/", "\\"} & set(name) else None
        files = files or files_of(source, loading.allow_code)
        published = _load(files, timm_name)
        module = published.module.eval().requires_grad_(False)
        super().__init__(module, replace(loading, name=loading.name or Path(name).name))
        self._call, self.preprocessing = published.call, published.preprocessing
        self.output, self.class_names = published.output, published.class_names
        shape = (published.channels, *(self.preprocessing.size or ()))
        self.inputs = {"pixel_values": Input(shape)}
        self._files = [path for _, path in sorted(files.used.items())]
        self._hash = file_hash(*self._files)

    @staticmethod
    def recognises(source: Any) -> bool:
        if isinstance(source, Path):  # An unpacked Keras file has a config.json too.
            return (source / CONFIG).is_file() and not (source / "model.weights.h5").exists()
        return isinstance(source, str) and source.startswith(_PREFIXES)

    @staticmethod
    def full_name(text: str) -> str | None:
        if not text.startswith(_PREFIXES):
            return None
        prefix, _, name = text.partition(":")
        folder = Path(name).expanduser()
        is_local = name.startswith((".", "~")) or (folder / CONFIG).is_file()
        return f"{prefix}:{folder.resolve()}" if name and is_local else text

    def call(self, module: Any, batch: Any) -> Any:
        return self._call(module, batch)

    def fingerprint(self) -> str:
        return self._hash

    def recipe(self) -> Callable[[], Adapter]:
        """Workers get the very same files, and need no hub."""
        contents = {path.name: path.read_bytes() for path in self._files}
        return partial(_from_contents, self._text, self.loading, contents)


def files_of(source: str | Path, allow_code: bool) -> Files:
    name = source.partition(":")[2] if isinstance(source, str) else str(source.resolve())
    # `full_name` has made the paths of folders absolute.
    return Files(str(source), Path(name) if Path(name).is_absolute() else name, allow_code)


@contextmanager
def loading_from(files: Files, extra: str) -> Iterator[None]:
    from huggingface_hub import utils

    if isinstance(files.place, Path) and not files.place.is_dir():
        raise InputError(f"{files.place} is not a folder. Check the path.")
    bars = not utils.are_progress_bars_disabled()
    with (
        reading(files.shown, "a model of timm or Transformers", "Check its files."),
        needs_extra(extra),
        quietly(),
        switched_off(bars, utils.disable_progress_bars, utils.enable_progress_bars),
    ):
        yield


def _load(files: Files, timm_name: str | None) -> Published:
    with loading_from(files, "hub"):
        if timm_name is None and "architecture" not in (config := files.config()):
            import torchvision  # noqa: F401  Transformers would miss it only later.

            from . import from_transformers

            return from_transformers.load(files, config)
        from . import from_timm

        if timm_name is not None and isinstance(files.place, str):
            files.place = from_timm.repository(timm_name)
        return from_timm.load(files, timm_name)


def _from_contents(text: str, loading: Loading, contents: dict[str, bytes]) -> Adapter:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in contents.items():
            Path(folder, name).write_bytes(content)
        return Hub(text, loading, Files(text, Path(folder), loading.allow_code))
