"""Checked downloads, through pooch."""

import hashlib
import tarfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.environment import offline
from ..core.errors import InputError, brief
from ..core.files import write_atomically

INCOMPLETE = ".incomplete"
"""Lies in a folder from the start of a download to its end."""
_FEWEST_FROM_AN_ARCHIVE = 50
_RETRIES = 3


@dataclass(frozen=True)
class Remote:
    """A file to download.

    Attributes:
        name: Its path under the data set's folder.
        checksum: "sha256:...", "md5:...", or "git:..." for the hash of a Git blob. It is empty
            if the caller checks the content itself.
        archive, member: A tar file that holds it too, and its path below that file's top folder.
    """

    name: str
    url: str
    checksum: str
    archive: str = ""
    member: str = ""

    def matches(self, content: bytes) -> bool:
        kind, _, expected = self.checksum.lower().rpartition(":")
        if kind == "git":
            kind, content = "sha1", b"blob %d\0" % len(content) + content
        return not expected or hashlib.new(kind or "sha256", content).hexdigest() == expected

    def is_in(self, folder: Path) -> bool:
        return (folder / self.name).is_file() and self.matches((folder / self.name).read_bytes())


def refuse_if_offline(what: str) -> None:
    if offline():
        raise InputError(f"DEEPXPLORE_OFFLINE forbids downloading {what}. Unset it to download.")


def download(files: Sequence[Remote], folder: Path) -> None:
    """Fetch the files that `folder` lacks. A file appears only once it is whole and checked."""
    from tqdm import tqdm

    try:
        if missing := [remote for remote in files if not remote.is_in(folder)]:
            refuse_if_offline(missing[0].url)
            folder.mkdir(parents=True, exist_ok=True)
            if len(files) > 1:
                (folder / INCOMPLETE).touch()
        for archive in {remote.archive for remote in missing} - {""}:
            _unpack([remote for remote in missing if remote.archive == archive], folder)
        missing = [remote for remote in missing if not remote.is_in(folder)]
        for remote in tqdm(missing, unit="file", disable=len(files) <= 10):
            _fetch(remote, folder, progress=len(files) <= 10)
        (folder / INCOMPLETE).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({brief(error)}). Set DEEPXPLORE_DATA to a writable "
            "folder with free space."
        ) from error


def _fetch(remote: Remote, folder: Path, *, progress: bool) -> None:
    import pooch
    import requests

    def checked(url: str, partial: str, store: Any) -> None:
        """Pooch cannot check Git's hashes, so all are checked here."""
        hooks = {"response": _wait_if_asked}
        pooch.HTTPDownloader(progress, 1 << 16, timeout=60, hooks=hooks)(url, partial, store)
        if not remote.matches(Path(partial).read_bytes()):
            raise InputError(
                f"{url} does not match its checksum, so it was discarded. Run the command again; "
                "if that fails too, the publisher has changed the file."
            )

    pooch.get_logger().setLevel("WARNING")
    (folder / remote.name).unlink(missing_ok=True)  # Pooch would keep a damaged one.
    store = pooch.Pooch(folder, "", {remote.name: None}, {remote.name: remote.url}, _RETRIES)
    try:
        store.fetch(remote.name, downloader=checked)
    except requests.RequestException as error:
        raise InputError(
            f"{remote.url} could not be downloaded ({brief(error)}). Run the command again to go "
            f"on from this file, or save it as {folder / remote.name}."
        ) from error


def _wait_if_asked(response: Any, **options: Any) -> None:
    if not response.ok and (seconds := response.headers.get("Retry-After", "")).isdecimal():
        time.sleep(int(seconds))


def _unpack(files: Sequence[Remote], folder: Path) -> None:
    """Stream an archive only as far as its last wanted file. What it fails to give comes singly."""
    import requests
    from tqdm import tqdm
    from urllib3.exceptions import HTTPError

    if len(wanted := {remote.member: remote for remote in files}) < _FEWEST_FROM_AN_ARCHIVE:
        return
    with (
        suppress(requests.RequestException, HTTPError, tarfile.TarError, EOFError),
        requests.get(files[0].archive, stream=True, timeout=60) as response,
        tarfile.open(fileobj=response.raw, mode="r|*") as archive,
        tqdm(total=len(wanted), unit="file") as bar,
    ):
        for member in archive:
            remote = wanted.pop(member.name.partition("/")[2], None) if member.isfile() else None
            stream = archive.extractfile(member) if remote else None
            if remote and stream and remote.matches(content := stream.read()):
                (folder / remote.name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / remote.name, content)
                bar.update()
            if not wanted:
                return
