"""The ability to train a copy of a Keras, PyTorch or scikit-learn classifier."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import needs_extra
from .adapters.base import Adapter
from .adapters.pytorch.module import PyTorch
from .adapters.tabular.estimator import refitted
from .outputs import Head, Output
from .runner import Runner


class Training:
    def __init__(self, runner: Runner, heads: Sequence[Head]) -> None:
        self._runner, self._adapter, self._heads = runner, runner.adapter, heads

    def __bool__(self) -> bool:
        trainable = self._adapter.network is not None or self._adapter.estimator is not None
        trainable |= getattr(self._adapter, "trainable", False)
        return trainable and [(head.task, head.columns) for head in self._heads] == [
            ("classes", ())
        ]

    def copy(
        self,
        inputs: Any,
        labels: Array,
        epochs: int,
        learning_rate: float,
        seed: int,
        on_epoch: Callable[[Any], object],
    ) -> Any:
        """A trained copy that `load` takes. An estimator is fitted afresh."""
        if self._adapter.estimator is not None:
            rows = inputs if hasattr(inputs, "iloc") else self._runner.arranged(inputs)
            return refitted(self._adapter.estimator, rows, labels)
        inputs = self._runner.arranged(np.asarray(inputs))
        if isinstance(self._adapter, PyTorch):
            from .adapters.pytorch.training import fit

            adapter, head = self._adapter.with_copy(), self._heads[0]

            def scores(outputs: dict[str, Any]) -> Any:
                return head.scores(adapter.engine.ops, Output(outputs[head.name]))

            data = inputs, np.asarray(labels)
            fit(adapter, scores, data, epochs, learning_rate, seed, lambda: on_epoch(adapter))
            return adapter
        from .adapters.keras import training

        network = training.copy_of(self._adapter.network, inputs[:2], self._adapter.name, seed)
        training.fit(
            network,
            (inputs, np.asarray(labels)),
            epochs,
            learning_rate,
            lambda: on_epoch(network),
            from_logits=not self._heads[0].probabilities,
        )
        return network


def save(adapter: Adapter, stem: Path) -> Path:
    """Write a Keras model as .keras, a module's weights as .safetensors, an estimator as .skops."""
    if isinstance(adapter, PyTorch):
        from safetensors.torch import save_model

        save_model(adapter.source, str(path := Path(f"{stem}.safetensors")))
        return path
    if adapter.network is not None:
        adapter.network.save(path := Path(f"{stem}.keras"))
        return path
    with needs_extra("tables"):
        import skops.io
    skops.io.dump(adapter.estimator, path := Path(f"{stem}.skops"))
    return path
