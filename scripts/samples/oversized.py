"""Files beyond each of the readers' limits."""

import struct
import zipfile
from pathlib import Path

from PIL import Image


def oversized_files(folder: Path) -> dict[str, Path]:
    """Small files, or sparse ones, that would be huge in memory."""
    Image.new("1", (12_000, 12_000)).save(folder / "image.png")
    with (
        zipfile.ZipFile(folder / "archive.zip", "w", zipfile.ZIP_BZIP2) as archive,
        archive.open("zeros.png", "w") as member,
    ):
        for _ in range(257):
            member.write(bytes(2**20))
    (folder / "wide.csv").write_text(",".join(f"a_long_name_{n}" for n in range(150_000)))
    with (folder / "large.csv").open("wb") as file:
        file.truncate(2**31)
    (folder / "images.idx").write_bytes(struct.pack(">4I", 0x803, 2**31, 28, 28))
    return {
        "an image of 144 million pixels": folder / "image.png",
        "a zip member of 257 MiB, stored in under 1 KiB": folder / "archive.zip",
        "a table of 150,000 columns": folder / "wide.csv",
        "a table of 2 GiB": folder / "large.csv",
        "an idx file that announces 1.5 TiB": folder / "images.idx",
    }
