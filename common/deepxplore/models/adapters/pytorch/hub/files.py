"""The files of a published model, in a local folder or in the model hub's cache."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from .....core.environment import offline
from .....core.errors import InputError, brief, reading
from ....preprocessing import Preprocessing
from ...trust import untrusted

CONFIG = "config.json"
_SAFETENSORS = ("model*.safetensors", "model.safetensors.index.json")
_PICKLES = ("pytorch_model*.bin", "pytorch_model.bin.index.json", "model.pth")


class Files:
    """Attributes:
    place: A folder, or a repository of the hub with an optional "@revision".
    used: The files that were asked for, and exist.
    """

    def __init__(self, shown: str, place: Path | str, allow_code: bool) -> None:
        self.shown, self.place, self.allow_code = shown, place, allow_code
        self.used: dict[str, Path] = {}
        self._commit: str | None = None

    def get(self, *patterns: str) -> list[Path]:
        folder = self.place if isinstance(self.place, Path) else self._download(patterns)
        found = sorted(path for pattern in patterns for path in folder.glob(pattern))
        self.used.update({path.relative_to(folder).as_posix(): path for path in found})
        return found

    def _download(self, patterns: tuple[str, ...]) -> Path:
        from huggingface_hub import snapshot_download

        repository, _, revision = str(self.place).partition("@")
        try:
            folder = snapshot_download(
                repository,
                revision=self._commit or revision or None,
                allow_patterns=list(patterns),
                local_files_only=offline(),
            )
        except Exception as error:
            if offline():
                raise self._not_cached() from error
            raise InputError(
                f"{self.shown} is not a folder, and the model hub does not give it "
                f"({brief(error)}). Check the name and the connection, and set HF_TOKEN if the "
                "model is private."
            ) from error
        self._commit = Path(folder).name  # The branch may move before the next download.
        return Path(folder)

    def _not_cached(self) -> InputError:
        return InputError(
            f"{self.shown} is neither a folder nor in the model hub's cache, and "
            "DEEPXPLORE_OFFLINE forbids downloading it. Check the name, or unset that."
        )

    def need(self, *patterns: str) -> list[Path]:
        if found := self.get(*patterns):
            return found
        if offline() and isinstance(self.place, str):
            raise self._not_cached()
        raise InputError(
            f"{self.shown} has no {patterns[0]}. Give a model that timm or Transformers saved, "
            "with its weights and its processor or tokenizer."
        )

    def read(self, path: Path, kind: type = dict) -> Any:
        with reading(f"{path.name} of {self.shown}", "a JSON object", "Save the model again."):
            return msgspec.convert(json.loads(path.read_bytes()), kind)

    def config(self) -> dict[str, Any]:
        return self.read(self.need(CONFIG)[0])

    def weights(self) -> list[Path]:
        if not (found := self.get(*_SAFETENSORS)):
            if self.allow_code:
                return self.need(*_SAFETENSORS, *_PICKLES)
            if offline() and isinstance(self.place, str):
                raise self._not_cached()
            self.refuse("has no model.safetensors, and other weights are pickles that can run code")
        for index in (path for path in found if path.suffix == ".json"):
            shards = self.read(index).get("weight_map", {}).values()
            if not set(shards) <= {path.name for path in found if path != index}:
                self.refuse(f"names weights in {index.name} that are not safetensors beside it")
        return found

    def refuse(self, cause: str) -> None:
        """Unless code is allowed."""
        if not self.allow_code:
            raise untrusted(f"{self.shown} {cause}")


class Published(NamedTuple):
    """What a library makes of the files. `call(module, batch)` gives a tensor of kind `output`."""

    module: Any
    call: Callable[[Any, Any], Any]
    channels: int
    preprocessing: Preprocessing
    output: str
    class_names: Sequence[str]
