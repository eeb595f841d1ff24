"""Builds the zoo, or the rest of it. Run it from scripts/ as `python -m samples.zoo`."""

import argparse
from pathlib import Path

from . import manifest, published, subjects
from .planted import Builder


def build(name: str, folder: Path, data: Path, reference: Path) -> None:
    (folder / name).mkdir(parents=True, exist_ok=True)
    if name == "peers":
        published.peers(folder, data, reference)
    elif name == "vit":
        published.vit(folder, data)
    else:
        builder = Builder(subjects.load(name, data, reference), folder)
        builder.sound()
        builder.dormant()
        builder.awake()
        published.exported(builder, reference)
    manifest.gather(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds mnist/ and imagenet/{seeds,labelled}.zip"
    )
    parser.add_argument(
        "--reference", type=Path, required=True, help="holds the publishers' models in peers/"
    )
    parser.add_argument("--only", nargs="+", choices=manifest.ARCHITECTURES)
    arguments = parser.parse_args()
    for name in arguments.only or manifest.ARCHITECTURES:
        build(name, arguments.folder, arguments.data, arguments.reference)


if __name__ == "__main__":
    main()
