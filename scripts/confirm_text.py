"""Confirms answers on text models with none of the library's code.

python confirm_text.py run RUN_FOLDER MODEL     each finding, in a Transformers pipeline
python confirm_text.py embed MODEL FILE TEXTS   an ONNX file against its mean-pooled source
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import transformers


def confirm_run(folder: str, model: str) -> bool:
    classify: Any = transformers.pipeline("text-classification", model)
    findings, held = [*map(json.loads, Path(folder, "findings.jsonl").read_text().splitlines())], 0
    for finding in findings:
        texts = (Path(folder, finding[key]).read_bytes().decode() for key in ("seed_file", "file"))
        before, after = (classify(text)[0]["label"] for text in texts)
        held += before != after == classify.model.config.id2label[finding["outputs"][0]]
    print(f"{held} of {len(findings)} findings hold.")
    return 0 < held == len(findings)


def confirm_embed(model: str, file: str, texts: str) -> bool:
    import onnxruntime

    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model)
    source, copy = transformers.AutoModel.from_pretrained(model), onnxruntime.InferenceSession(file)
    pairs = []
    for text in Path(texts).read_text().splitlines():
        inputs = tokenizer(text, truncation=True, max_length=256, return_tensors="pt")
        fed = {name: values.numpy() for name, values in inputs.items()}
        pairs.append([source(**inputs)[0].detach().numpy(), copy.run(None, fed)[0]])
    vectors = np.array([[side[0].mean(axis=0) for side in pair] for pair in pairs])
    ours, theirs = np.moveaxis(vectors / np.linalg.norm(vectors, axis=2, keepdims=True), 1, 0)
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(ours)
    print(f"Error {error:.3%}, least cosine {(ours * theirs).sum(axis=1).min():.4f}.")
    return bool(error < 0.05)


if __name__ == "__main__":
    command: Any = {"run": confirm_run, "embed": confirm_embed}[sys.argv[1]]
    raise SystemExit(not command(*sys.argv[2:]))
