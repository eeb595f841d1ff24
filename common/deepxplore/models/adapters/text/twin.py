"""A GGUF file's weights beside its source's, and the twin: the source with the file's weights."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import gguf
import llama_cpp
import numpy as np
import torch

from ....core.arrays import Array
from .base import Ids
from .gguf import Gguf
from .transformer import Transformer

_POOLING_TYPES = {"mean": 1, "cls": 2, "lasttoken": 3}
AS_IT_IS, TRANSPOSED, INTERLEAVED, PLUS_ONE = "as it is", "transposed", "interleaved", "plus one"


class Stored(NamedTuple):
    """One tensor of the file.

    Attributes:
        layout, expected: How it is arranged against the source's, and how llama.cpp reads it.
        error: Its distance from the source's, as a multiple of what its type explains.
    """

    name: str
    source_name: str
    kind: str
    layout: str
    expected: str
    error: float


def _in_halves(values: Array, heads: int) -> Array:
    """llama.cpp may rotate neighbouring rows where Transformers rotates a head's two halves."""
    return values.reshape(heads, -1, 2, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _excess(stored: Array, original: Array, bits: float) -> float:
    """By the whole tensor, its worst row and its scale. Each bit halves the error of rounding."""
    allowed = {32: 1e-6, 16: 4e-3}.get(round(bits)) or min(0.7, 3.5 * 2 ** (0.5 - bits))
    stored, original = np.atleast_2d(stored, original)
    errors, powers = (np.vecdot(x, x).ravel().astype(float) for x in (stored - original, original))
    whole, usual = powers.sum() + 1e-30, np.median(powers) + 1e-30
    error, row = np.sqrt(errors.sum() / whole), np.sqrt(errors / np.maximum(powers, usual)).max()
    slope = np.vecdot(stored, original).sum(dtype=float) / whole if powers.any() else 1
    chance = 6 * error / np.sqrt(stored.size)
    excess = max(
        error / allowed, row / allowed / 2, abs(slope - 1) / (0.01 + 2 * error**2 + chance)
    )
    return float(np.nan_to_num(excess, nan=np.inf))


class Twin:
    """Attributes:
    stored: The tensors that both have.
    lacking: The source's tensors that the file does not hold.
    foreign: The file's tensors that fit none of the source's, so that there can be no twin.
    """

    def __init__(self, source: Transformer, copy: Gguf) -> None:
        self._source, self._copy = source, copy
        reader = gguf.GGUFReader(copy.source)
        self._tensors = {tensor.name: tensor for tensor in reader.tensors}
        prefix = f"{copy.architecture}."
        self._fields = {
            key: field for key, field in reader.fields.items() if key.startswith(prefix)
        }
        kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
        self.stored, self.lacking, self.foreign = list[Stored](), list[str](), [*self._tensors]
        self.is_quantised = any(t.n_bytes < 2 * t.n_elements for t in self._tensors.values())
        if copy.architecture not in kinds:
            return
        names = gguf.get_tensor_name_map(
            kinds[copy.architecture], int(copy.settings["block_count"])
        )
        first_names: dict[int, str] = {}
        for path, weight in source.module.named_parameters(remove_duplicate=False):
            tries = (
                names.get_name(prefix + path, (".weight", ".bias")) for prefix in ("", "model.")
            )
            name = next(filter(None, tries), "")
            if name in self._tensors:
                self.stored += self._compare(name, path, weight.numpy(force=True))
            elif id(weight) not in first_names and not path.startswith("pooler."):
                self.lacking.append(path)
            first_names.setdefault(id(weight), path)
        matched = {one.name for one in self.stored}
        self.foreign = [x for x in self._tensors if x not in matched and not x.startswith("rope_")]

    def _values(self, name: str, layout: str) -> Array:
        """As the source would hold them."""
        tensor, config = self._tensors[name], self._source.config
        values = gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float32, copy=False)
        if layout == INTERLEAVED:
            heads = ".attn_k." in name and getattr(config, "num_key_value_heads", None)
            return _in_halves(values, heads or config.num_attention_heads)
        return values.T if layout == TRANSPOSED else values - 1 if layout == PLUS_ONE else values

    def _compare(self, name: str, path: str, original: Array) -> list[Stored]:
        tensor, owner = (
            self._tensors[name],
            self._source.module.get_submodule(path.rpartition(".")[0]),
        )
        rotated = ".attn_q." in name or ".attn_k." in name
        expected = AS_IT_IS
        if type(owner).__name__ == "Conv1D" and original.ndim == 2:
            expected = TRANSPOSED
        elif rotated and llama_cpp.llama_model_rope_type(self._copy.model.model) == 0:
            expected = INTERLEAVED
        elif type(owner).__name__.startswith("Gemma") and "norm" in name:
            expected = PLUS_ONE
        fits, others = (
            [],
            [TRANSPOSED if original.ndim == 2 else PLUS_ONE, *[INTERLEAVED] * rotated],
        )
        for layout in dict.fromkeys([expected, AS_IT_IS, *others]):
            if (values := self._values(name, layout)).shape == original.shape:
                pair = (values.T, original.T) if layout == TRANSPOSED else (values, original)
                error = _excess(*pair, 8 * tensor.n_bytes / tensor.n_elements)
                fits.append(Stored(name, path, tensor.tensor_type.name, layout, expected, error))
                if error <= 1:
                    return fits[-1:]
        return fits[:1]

    @contextmanager
    def in_place(self, *, as_read: bool = False) -> Iterator[None]:
        """The source computes with the file's weights. `as_read` takes them as llama.cpp does."""
        module, written = self._source.module, set[int]()
        weights = dict(module.named_parameters(remove_duplicate=False))
        with ExitStack() as undo:
            for one in self.stored:
                weight = weights[one.source_name]
                if id(weight) in written:  # The source ties what the file holds twice.
                    owner, _, name = one.source_name.rpartition(".")
                    undo.callback(setattr, module.get_submodule(owner), name, weight)
                    weight = torch.nn.Parameter(torch.empty_like(weight), False)
                    setattr(module.get_submodule(owner), name, weight)
                else:
                    undo.callback(weight.copy_, _packed(weight))
                values = torch.tensor(
                    self._values(one.name, one.expected if as_read else one.layout)
                )
                weight.copy_(values.half() if "Q" in one.kind else values)  # As `unround` does.
                written.add(id(weight))
            yield

    @contextmanager
    def rounding_activations(self) -> Iterator[None]:
        """As llama.cpp does before it multiplies by quantised weights: to 8 bits, in blocks."""

        def rounded(size: int, module: Any, arguments: Any) -> Any:
            blocks = arguments[0].unflatten(-1, (-1, size))
            step = blocks.abs().amax(-1, keepdim=True).clamp_min(1e-30) / 127
            return ((blocks / step).round() * step).flatten(-2)

        module, hooks = self._source.module, ExitStack()
        # By the weight itself, since the last layer may share that of the embedding.
        kinds = {id(module.get_parameter(one.source_name)): one.kind for one in self.stored}
        with hooks:
            for part in module.modules():
                kind = gguf.GGMLQuantizationType[
                    kinds.get(id(getattr(part, "weight", None)), "F32")
                ]
                if (size := gguf.GGML_QUANT_SIZES[kind][0]) > 1 and not isinstance(
                    part, torch.nn.Embedding
                ):
                    hooks.enter_context(part.register_forward_pre_hook(partial(rounded, size)))
            yield

    def block_errors(self, ids: Ids, theirs: Sequence[Array]) -> dict[str, float]:
        """Each block's own error as a share of what it adds, when it gets llama.cpp's input."""
        lists = (
            pair
            for pair in self._source.module.named_modules()
            if isinstance(pair[1], torch.nn.ModuleList)
        )
        path, blocks = next((pair for pair in lists if len(pair[1]) == len(theirs)), ("", []))
        errors = {}

        def compare(at: int, module: Any, arguments: Any, result: Any) -> Any:
            ours = result[0] if isinstance(result, tuple) else result
            got = torch.tensor(theirs[at][None]).to(ours)
            shares = (got - ours).norm(dim=-1) / (ours - arguments[0]).norm(dim=-1).clamp_min(1e-30)
            errors[f"{path}.{at}"] = float(shares.nan_to_num(np.inf).square().mean().sqrt())
            return (got, *result[1:]) if isinstance(result, tuple) else got

        with ExitStack() as hooks:
            for at, block in enumerate(blocks):
                hooks.enter_context(block.register_forward_hook(partial(compare, at)))
            self._source.forward([ids])
        return errors

    def other_settings(self) -> dict[str, tuple[Any, Any]]:
        """The file's settings that are not the source's, with the value in each."""
        config, found = self._source.config, {}
        rope = getattr(config, "rope_parameters", None) or {}
        epsilons = (
            getattr(config, name, None) for name in ("layer_norm_eps", "layer_norm_epsilon")
        )
        head = getattr(config, "head_dim", None)
        wanted: dict[str, tuple[Callable[[Any], Any], Any, Any]] = {
            "rope.freq_base": (float, rope.get("rope_theta"), 10_000),
            "rope.scaling.factor": (float, rope.get("factor", 1), 1),
            "rope.dimension_count": (
                int,
                head and head * rope.get("partial_rotary_factor", 1),
                head,
            ),
            "attention.layer_norm_rms_epsilon": (float, getattr(config, "rms_norm_eps", None), 0),
            "attention.layer_norm_epsilon": (float, next(filter(None, epsilons), None), 0),
            "attention.sliding_window": (int, self._source.window, 0),
        }
        if self._source.task == "embedding":
            wanted["pooling_type"] = (int, _POOLING_TYPES.get(self._source.pooling.mode), 0)
        for key, (kind, ours, default) in wanted.items():
            field = self._fields.get(f"{self._copy.architecture}.{key}")
            theirs = field.contents() if field else default
            if ours is not None and not np.isclose(float(theirs or 0), ours, 1e-4, 0):
                found[key] = kind(float(theirs or 0)), kind(ours)
        return found


def _packed(weight: Any) -> Any:
    """A copy. A weight that was published in 16 bits needs no more."""
    return small if (weight == (small := weight.bfloat16())).all() else weight.clone()
