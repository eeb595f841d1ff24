"""A generated corpus in Drebin's own layout."""

import hashlib
from pathlib import Path

import numpy as np

_KINDS = ("activity", "url", "url", "permission", "api_call", "service_receiver", "activity", "url")
# Leaves the classes about as hard to tell apart as the real ones (the paper has 93 to 99%).
_CLASS_CONTRAST = 0.4


def write_corpus(folder: Path, apps: int, malware: int, features: int) -> None:
    """About 47 features an app: a few rare ones, and common ones that hint at its class."""
    rng, common = np.random.default_rng(0), min(2000, features // 2)
    names = [f"{_KINDS[index % len(_KINDS)]}::generated{index}" for index in range(features)]
    popularity = 1 / np.arange(10, common + 10)
    shares = [popularity * rng.lognormal(0, _CLASS_CONTRAST, common) for _ in range(2)]
    shares = [np.minimum(0.95, 43.5 * share / share.sum()) for share in shares]
    rare = np.array_split(rng.permutation(np.arange(common, features)), apps)
    (folder / "feature_vectors").mkdir(parents=True)
    hashes = [hashlib.sha256(str(app).encode()).hexdigest() for app in range(apps)]
    for app, name in enumerate(hashes):
        own = [*np.flatnonzero(rng.random(common) < shares[app < malware]), *rare[app]]
        (folder / "feature_vectors" / name).write_text("".join(f"{names[i]}\n" for i in own))
    families = "".join(f"{name},Generated\n" for name in hashes[:malware])
    (folder / "sha256_family.csv").write_text("sha256,family\n" + families)
