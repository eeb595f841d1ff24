"""Turns whatever a user has into an adapter, with what the user said about it."""

import importlib
import re
import runpy
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..core.errors import InputError, brief
from ..core.files import must_exist, real_path
from ..core.shapes import Shape, image_shape
from .adapters import ADAPTERS
from .adapters.base import Adapter, Loading, has_suffix
from .adapters.converted import Converted
from .adapters.detection.formats import Format
from .adapters.function import Subclassed
from .base import Model
from .outputs import output_text
from .preprocessing import Preprocessing, check_preprocess

LAYOUTS = ("first", "last")
_BUILDER = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<function>[^\W\d]\w*)")


@dataclass(frozen=True, eq=False)
class Loaded:
    """A model before it has met any seeds: what the user gave, and what its file declares."""

    adapter: Adapter
    name: str
    preprocess: Any = None
    output: str | None = None
    layout: str | None = None
    class_names: Sequence[str] = ()
    path: str | None = None
    boxes: str | None = None
    runners: list[Any] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        check_preprocess(self.preprocess)
        if self.layout not in (*LAYOUTS, None):
            raise InputError(f"layout must be first or last, not {self.layout!r}.")

    @property
    def preprocess_name(self) -> str | None:
        """As runs record it: a name, "given" as data, the publisher's "own", or "custom" code."""
        if self.preprocess is None:
            return "own" if self.adapter.preprocessing else None
        if isinstance(self.preprocess, Preprocessing) and not self.preprocess.exact:
            return "given"
        return self.preprocess if isinstance(self.preprocess, str) else "custom"

    @property
    def preprocessing(self) -> Preprocessing | None:
        """What is given as data, or published."""
        steps = self.preprocess or self.adapter.preprocessing
        return steps if isinstance(steps, Preprocessing) else None

    @property
    def input_shape(self) -> Shape | None:
        return self.adapter.input_shape

    @property
    def input_shapes(self) -> dict[str, Shape | None]:
        return {name: declared.shape for name, declared in self.adapter.inputs.items()}

    @property
    def seed_shape(self) -> Shape | None:
        """The shape at which to read images for it."""
        steps = self.preprocessing
        if steps is None or steps.size is None:
            return self.input_shape
        sides = np.broadcast_to(steps.resize or steps.size, 2).tolist()
        return (*sides, 3 if steps.needs_colour else image_shape(self.input_shape)[2])

    @property
    def columns(self) -> Sequence[str]:
        inputs = self.adapter.inputs
        return self.adapter.columns or ([*inputs] if len(inputs) > 1 else [])

    @property
    def categories(self) -> Mapping[str, Sequence[Any]]:
        return self.adapter.categories

    @property
    def takes_missing(self) -> bool:
        return self.adapter.takes_missing

    def needs_text(self, numbers: Array) -> bool:
        """Whether these rows of a table's numeric columns are not enough for it."""
        return self.preprocess is None and self.adapter.needs_text(numbers)


def load(
    source: Any,
    *,
    preprocess: Any = None,
    output: str | Mapping[str, str] | None = None,
    name: str | None = None,
    class_names: Sequence[str] = (),
    exclude_layers: Collection[str] = (),
    allow_code: bool = False,
    layout: str | None = None,
    boxes: str | None = None,
) -> Loaded:
    """`load_model` describes the arguments."""
    Format.of(boxes)  # A wrong word is refused before the model takes seconds to load.
    output, path, loading = (
        output_text(output),
        None,
        Loading(name, None, allow_code, exclude_layers),
    )
    if isinstance(source, Model) and not hasattr(source, "loaded"):
        source = Subclassed(source)
    if isinstance(source, Model | Loaded):
        loaded = source if isinstance(source, Loaded) else source.loaded
        if preprocess not in (None, loaded.preprocess) or (loaded.output or output) != (
            output or loaded.output
        ):
            raise InputError(
                f"Model {loaded.name} is already loaded with its own preprocessing and output. "
                "Pass those options to load_model instead."
            )
        said: dict[str, Any] = {"output": output, "layout": layout, "boxes": boxes}
        return replace(loaded, **{name: value for name, value in said.items() if value})
    if isinstance(source, str | Path):
        source, path, loading = _locate(str(source), loading)
    adapter = source if isinstance(source, Adapter) else _adapt(source, loading)
    names = class_names or adapter.class_names
    return Loaded(adapter, name or adapter.name, preprocess, output, layout, names, path, boxes)


def _locate(text: str, loading: Loading) -> tuple[Any, str, Loading]:
    """The path or built object that a text names, and a text that names it from any folder."""
    if full_name := _full_name(text):
        return full_name, full_name, loading
    place, weights = _split_weights(text)
    path, ending = Path(place).expanduser(), f"+{weights.resolve()}" if weights else ""
    if path.exists() or not (builder := _BUILDER.fullmatch(place)):
        name = loading.name or real_path(path).name
        return (
            must_exist(path),
            f"{real_path(path)}{ending}",
            replace(loading, name=name, weights=weights),
        )
    module, function = builder["module"], builder["function"]
    built = _build(module, function)
    if weights:
        from .adapters.keras.files import with_weights

        with_weights(built, weights)
    place = f"{Path(module).resolve() if module.endswith('.py') else module}:{function}"
    return built, place + ending, replace(loading, name=loading.name or function)


def _full_name(text: str) -> str | None:
    return next(filter(None, (kind.full_name(text) for kind in ADAPTERS)), None)


def _split_weights(text: str) -> tuple[str, Path | None]:
    for plus in re.finditer(r"\+", "" if Path(text).exists() else text):
        place = text[: plus.start()]
        if place.lower().endswith(".json") or _BUILDER.fullmatch(place):
            return place, Path(text[plus.end() :]).expanduser()
    return text, None


def names_code(text: str) -> bool:
    """Whether loading this source could import a module."""
    return not _full_name(text) and bool(_BUILDER.fullmatch(_split_weights(text)[0]))


def _adapt(source: Any, loading: Loading) -> Adapter:
    if has_suffix(source, ".pt", ".pth"):
        raise InputError(
            f"{source} is a pickle, which can run code and is never opened. Write a function that "
            "returns the model with its weights loaded, and give it as module:function or "
            "file.py:function. Or save a .pt2 file with torch.export."
        )
    for kind in ADAPTERS:
        if kind.recognises(source):
            return kind.open(source, loading)
    if isinstance(source, Path):
        raise InputError(
            f"{source} is a folder with no saved_model.pb or config.json. Give a model file."
        )
    raise InputError(
        f"A {type(source).__name__} is not a model. Give a Keras model, a PyTorch module, an "
        "estimator, a path, or a function of a batch."
    )


def _build(module: str, function: str) -> Any:
    folder = Path(module).resolve().parent if module.endswith(".py") else Path.cwd()
    sys.path.insert(0, str(folder))
    try:
        if module.endswith(".py"):
            return runpy.run_path(module)[function]()
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module), function)()
    except Exception as error:
        raise InputError(
            f"{module}:{function} failed ({type(error).__name__}: {brief(error)}). It must name a "
            "function that takes no arguments and returns a model."
        ) from error
    finally:
        sys.path.remove(str(folder))


def one_each(option: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    if len(values) not in (1, count):
        raise InputError(
            f"{option} has {len(values)} values for {count} models. Give one, or one per model."
        )
    return values * count if len(values) == 1 else values


def load_models(
    sources: Sequence[Any],
    preprocess: Any = None,
    output: Any = None,
    *,
    allow_code: bool = False,
    layout: Any = None,
    boxes: Any = None,
) -> list[Loaded]:
    """Load several models under distinct names. Options hold one value, or one per model."""
    if isinstance(sources, str | Path) or not isinstance(sources, Sequence) or not sources:
        raise InputError("Give the models as a list, such as [old, new].")
    for text in (str(source) for source in sources if isinstance(source, str | Path)):
        if not _full_name(text) and not names_code(text):  # Before another takes seconds to load.
            must_exist(Path(_split_weights(text)[0]).expanduser())
    options = {"preprocess": preprocess, "output": output, "layout": layout, "boxes": boxes}
    each = {name: one_each(name, value, len(sources)) for name, value in options.items()}
    models = [
        load(source, allow_code=allow_code, **{name: each[name][at] for name in each})
        for at, source in enumerate(sources)
    ]
    are_files = [isinstance(model.adapter, Converted) for model in models]
    if len(set(each["boxes"])) == 1 and any(are_files):  # It does not describe their source.
        pairs = zip(models, are_files, strict=True)
        models = [
            model if is_file or not boxes else replace(model, boxes=None)
            for model, is_file in pairs
        ]
    uses = Counter(model.name for model in models)
    return [
        replace(model, name=f"{model.name} ({at})") if uses[model.name] > 1 else model
        for at, model in enumerate(models)
    ]


def place_models(models: Sequence[Loaded], device: str | Device) -> None:
    for model in models:
        model.adapter.place(device)
    if device == "gpu" and not any(model.adapter.engine.device.kind == "gpu" for model in models):
        raise InputError("None of these models can run on a GPU here. Use --device cpu.")
