"""Class names from a file."""

import json
from pathlib import Path
from typing import Any

from ..core.errors import reading
from ..core.files import must_exist
from .files import entry
from .tables import decode_text

_REMEDY = "Give one name per line, a JSON list, or a JSON object from class index to name."


def read_class_names(path: Path) -> list[str]:
    return [names[-1] for names in read_class_aliases(path)]


def read_class_aliases(path: Path) -> list[list[str]]:
    """Each class's names. A model's config.json and Keras's imagenet_class_index.json work too."""
    with reading(must_exist(path), "class names", _REMEDY):
        text = decode_text(entry(path).read(2**26), path).strip()
        if path.suffix.lower() != ".json":
            return [[line.strip()] for line in text.splitlines() if line.strip()]
        names: Any = json.loads(text)
        if isinstance(names, dict):
            names = names.get("id2label", names)
            if all(isinstance(index, int) for index in names.values()):
                names = {str(index): name for name, index in names.items()}
            names = [names[str(index)] for index in range(len(names))]
        return [[*map(str, name if isinstance(name, list) else [name])] for name in names]
