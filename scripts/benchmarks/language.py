"""`check` on sound and faulty copies of text models. Run it as `python -m benchmarks.language`.

Beside it stands what a threshold on the KL divergence from the source catches, on real text.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from scipy.special import log_softmax

import deepxplore as dx
from samples import language as make

from .common import Row, Setup

MODELS = {
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "distilbert/distilgpt2",
    "bert": "sentence-transformers/all-MiniLM-L6-v2",
}
_SCALING = {"*.rope.scaling.type": "linear", "*.rope.scaling.factor": 2.0}
_TEMPLATE = "tokenizer.chat_template"
# Each with the stage that should be named, the settings that change, and the tensors.
GGUF_FAULTS: dict[str, tuple[str, dict[str, Any], dict[str, Callable[[Any], Any]]]] = {
    "rope-base": ("layers", {"*.rope.freq_base": lambda base: base / 2}, {}),
    "rope-scaling": ("layers", _SCALING, {}),
    "rms-epsilon": ("layers", {"*.attention.layer_norm_rms_epsilon": 1e-3}, {}),
    "epsilon": ("layers", {"*.attention.layer_norm_epsilon": 1e-3}, {}),
    "not-interleaved": ("weights", {}, {"blk.7.attn_k.weight": make.in_halves(3)}),
    "not-transposed": ("weights", {}, {"blk.2.attn_output.weight": np.transpose}),
    "rows-shifted": ("weights", {}, {"blk.3.ffn_up.weight": lambda x: np.roll(x, 1, axis=0)}),
    "pre-tokenizer": ("tokens", {"tokenizer.ggml.pre": "llama-bpe"}, {}),
    "no-digit-split": ("tokens", {"tokenizer.ggml.pre": "gpt-2"}, {}),
    "bos": ("tokens", {"tokenizer.ggml.add_bos_token": True}, {}),
    "template": ("template", {_TEMPLATE: lambda x: x.replace("assistant\n", "assistant")}, {}),
    "no-template": ("template", {_TEMPLATE: None}, {}),
    "stop": ("stop", {"tokenizer.ggml.eos_token_id": 0}, {}),
    "context": ("context", {"*.context_length": 2048}, {}),
    "pooling": ("layers", {"*.pooling_type": 2}, {}),
}
ONNX_FAULTS = {
    "mask": "padding",
    "positions": "cache",
    "epsilon": "layers",
    "pooling": "layers",
    "prefix-space": "tokens",
    "cased": "tokens",
    "stop": "stop",
}
# By architecture and then by format or precision.
PLAN = {
    "llama": {
        "F16": "sound rope-base rms-epsilon pre-tokenizer no-template",
        "Q8_0": "sound rope-base rope-scaling not-interleaved bos context",
        "Q4_0": "sound rope-base rms-epsilon not-interleaved no-digit-split template stop",
        "Q4_K_M": "sound rope-scaling rows-shifted",
    },
    "gpt2": {
        "F16": "sound not-transposed bos",
        "Q8_0": "sound epsilon stop",
        "Q4_0": "sound epsilon pre-tokenizer",
        "onnx": "sound sound-no-cache mask positions epsilon prefix-space stop",
        "onnx-int8": "sound positions",
    },
    "bert": {
        "F16": "sound pooling",
        "Q8_0": "sound pooling",
        "onnx": "sound mask pooling cased",
        "onnx-int8": "sound mask",
    },
}


class Subject:
    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.name, self.arguments, self.folder = name, arguments, arguments.folder / name
        self.files = Path(
            snapshot_download(MODELS[name], allow_patterns=["*.json", "*.txt", "model.safetensors"])
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        self._readers: dict[str, Any] = {}

    def module(self, **changes: Any) -> Any:
        from transformers import AutoModel, AutoModelForCausalLM

        loader: Any = AutoModel if self.name == "bert" else AutoModelForCausalLM
        return loader.from_pretrained(self.files, dtype=torch.float32, **changes).eval()

    def gguf(self, kind: str, fault: str, to: Path) -> Path:
        import gguf

        if not (whole := self.folder / "F16.gguf").exists():
            files = self.files
            if self.name == "gpt2":  # Its old buffers stop the converter.
                make.copy_tokenizer(self.files, files := self.folder / "saved")
                self.module().save_pretrained(files)
            make.convert_gguf(files, whole, self.arguments.llama_cpp)
        if not (sound := self.folder / f"{kind}.gguf").exists():
            make.quantise_gguf(whole, sound, kind)
        if fault == "sound":
            return sound
        self._readers[kind] = self._readers.get(kind) or gguf.GGUFReader(sound)
        make.edit_gguf(self._readers[kind], to / "copy.gguf", *GGUF_FAULTS[fault][1:])
        return to / "copy.gguf"

    def onnx(self, kind: str, fault: str, to: Path) -> Path:
        from onnxruntime.quantization import quantize_dynamic

        edits: dict[str, Any] = {
            "prefix-space": {
                "tokenizer": lambda x: x["pre_tokenizer"].update(add_prefix_space=True)
            },
            "cased": {"tokenizer_config": lambda x: x.update(do_lower_case=False)},
            "stop": {"generation_config": lambda x: x.update(eos_token_id=198)},
        }
        make.copy_tokenizer(self.files, to, **edits.get(fault, {}))
        graph = "sound" if fault in edits else fault
        if not (path := self.folder / f"{graph}.onnx").exists():
            module = self.module(**{"layer_norm_epsilon": 1e-3} if fault == "epsilon" else {})
            pooling = "" if self.name != "bert" else "cls" if fault == "pooling" else "mean"
            cache = not pooling and fault != "sound-no-cache"
            make.export_onnx(module, path, cache=cache, fault=fault, pooling=pooling)
        if kind == "onnx":
            return Path(shutil.copy(path, to))
        quantize_dynamic(
            path, to / "int8.onnx", per_channel=True, op_types_to_quantize=["MatMul", "Gemm"]
        )
        return to / "int8.onnx"

    @cached_property
    def reference(self) -> tuple[list[int], dx.Array]:
        from transformers import AutoTokenizer

        tokenizer: Any = AutoTokenizer.from_pretrained(self.files)
        ids = tokenizer(self.arguments.text.read_text()[:4000])["input_ids"][:256]
        with torch.no_grad():
            return ids, log_softmax(self.module()(torch.tensor([ids])).logits[0].numpy(), axis=1)

    def divergence(self, path: Path) -> float:
        """In the copy's own runtime and on the source's tokens, as llama-perplexity does it."""
        ids, expected = self.reference
        if path.suffix == ".gguf":
            from llama_cpp import Llama

            model = Llama(str(path), n_ctx=len(ids), logits_all=True, verbose=False)
            model.eval(ids)
            logits = model.scores[: len(ids)]
        else:
            from onnxruntime import InferenceSession

            session, row = InferenceSession(path), np.array([ids])
            feed = {
                "input_ids": row,
                "attention_mask": 0 * row + 1,
                "position_ids": np.arange(len(ids))[None],
            }
            for past in session.get_inputs()[3:]:
                feed[past.name] = np.zeros((1, past.shape[1], 0, past.shape[3]), np.float32)
            logits = session.run(["logits"], feed)[0][0]
        return float(
            (np.exp(expected) * (expected - log_softmax(logits, axis=1))).sum(axis=1).mean()
        )

    def measure(self, kind: str, fault: str) -> Row:
        with tempfile.TemporaryDirectory() as folder:
            path = (self.onnx if "onnx" in kind else self.gguf)(kind, fault, Path(folder))
            began, most = time.perf_counter(), None if self.name == "bert" else 8
            result = dx.check(self.files, path, max_seeds=most, out=Path(folder, "run"))
            row = {
                name: getattr(result, name)
                for name in ("verdict", "stage", "layer", "cause", "example")
            }
            row["seconds"] = round(time.perf_counter() - began, 1)
            row["divergence"] = None if self.name == "bert" else self.divergence(path)
        stages = ONNX_FAULTS if "onnx" in kind else {x: GGUF_FAULTS[x][0] for x in GGUF_FAULTS}
        return {
            "architecture": self.name,
            "kind": kind,
            "fault": fault,
            "planted": stages.get(fault),
        } | row


def _over_the_sound(rows: list[Row]) -> int:
    limit = max(row["divergence"] for row in rows if not row["planted"])
    return sum(row["divergence"] > 1.01 * limit + 1e-6 for row in rows)


def summarise(rows: list[Row]) -> Row:
    faulty, sound = ([row for row in rows if bool(row["planted"]) == flag] for flag in (1, 0))
    figures = {
        "architecture": rows[0]["architecture"],
        "faulty": len(faulty),
        "caught": sum(row["verdict"] == "broken" for row in faulty),
        "right stage": sum(row["stage"] == row["planted"] for row in faulty),
        "sound": len(sound),
        "false alarms": sum(row["verdict"] in ("broken", "unproven") for row in sound),
    }
    if rows[0]["divergence"] is not None:
        kinds = ([x for x in rows if x["kind"] == kind] for kind in {row["kind"] for row in rows})
        figures["best KL threshold"] = _over_the_sound(rows)
        figures["one per precision"] = sum(map(_over_the_sound, kinds))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the copies and their results are kept")
    add("--llama-cpp", type=Path, required=True, help="holds convert_hf_to_gguf.py")
    add("--text", type=Path, required=True, help="real text, for the KL divergence")
    add("--only", nargs="+", choices=PLAN, default=list(PLAN))
    arguments, table = parser.parse_args(), []
    for name in arguments.only:
        subject, rows = Subject(name, arguments), []
        for kind, fault in ((k, x) for k, faults in PLAN[name].items() for x in faults.split()):
            if not (file := subject.folder / f"{kind}-{fault}.json").exists():
                file.write_text(json.dumps(subject.measure(kind, fault)))
            rows.append(json.loads(file.read_text()))
            print(*rows[-1].values(), sep=" | ", flush=True)
        table.append(summarise(rows))
    print(Setup.table(table))


if __name__ == "__main__":
    main()
