"""`deepxplore fetch` for three public tables about people, from the UCI repository (CC BY 4.0)."""

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, reading
from ..core.files import write_atomically
from .download import Remote, download

PUBLISHER = "https://archive.ics.uci.edu/ml/machine-learning-databases"


class PublicTable(NamedTuple):
    """`sha256` is of the table itself, which is the `member` if the address is an archive's."""

    path: str
    sha256: str
    separator: str
    header: str = ""
    member: str = ""


PUBLIC_TABLES = {
    "adult": PublicTable(
        "adult/adult.data",
        "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
        ",",
        "age workclass fnlwgt education education-num marital-status occupation relationship race "
        "sex capital-gain capital-loss hours-per-week native-country income",
    ),
    "bank": PublicTable(
        "00222/bank.zip",
        "d1513ec63b385506f7cfce9f2c5caa9fe99e7ba4e8c3fa264b3aaf0f849ed32d",
        ";",
        member="bank-full.csv",
    ),
    "german": PublicTable(
        "statlog/german/german.data",
        "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871",
        " ",
        "checking duration history purpose amount savings employment instalment personal_status "
        "debtors residence property age other_plans housing credits job dependants telephone "
        "foreign credit",
    ),
}


def fetch_table(name: str, folder: Path) -> Path:
    """Keeps the publisher's file, and writes a plain CSV file with a header beside it."""
    table = PUBLIC_TABLES[name]
    original = folder / table.path.rpartition("/")[2]
    checksum = "" if table.member else f"sha256:{table.sha256}"
    download([Remote(original.name, f"{PUBLISHER}/{table.path}", checksum)], folder)
    with reading(original, "a table", "Delete it, and run the command again."):
        content = (zipfile.Path(original, table.member) if table.member else original).read_bytes()
    if hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest() != table.sha256:
        raise InputError(f"{original} does not match its checksum. Delete it, and try again.")
    write_atomically(
        folder / f"{name}.csv", read_public_table(name, content).to_csv(index=False).encode()
    )
    return folder / f"{name}.csv"


def read_public_table(name: str, content: bytes) -> Any:
    import pandas

    table = PUBLIC_TABLES[name]
    names = table.header.split() or None
    return pandas.read_csv(
        io.BytesIO(content), sep=table.separator, names=names, skipinitialspace=True
    )
