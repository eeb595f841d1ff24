"""DeepXplore: find realistic inputs on which neural networks disagree.

The names in `__all__`, and those of `deepxplore.toolkit`, are the public API. __init__.pyi lists
them. Each is imported on first use, and a framework only when one of its models is loaded.
"""

from .core.stopping import prepare_if_command as _prepare_if_command

_prepare_if_command()  # Before the slow imports.

# ruff: noqa: E402
import lazy_loader as _lazy

from .core.environment import set_defaults as _set_defaults
from .core.version import VERSION as __version__

_set_defaults()
__getattr__, __dir__, _names = _lazy.attach_stub(__name__, __file__)
__all__ = [*_names, "__version__"]
