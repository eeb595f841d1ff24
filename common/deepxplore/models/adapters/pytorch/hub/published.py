"""What a publisher's library makes of a model's files."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ....preprocessing import Preprocessing


class Published(NamedTuple):
    """`call` takes the module and a batch, and gives one tensor of the kind `output`."""

    module: Any
    call: Callable[[Any, Any], Any]
    channels: int
    preprocessing: Preprocessing
    output: str
    class_names: Sequence[str]
