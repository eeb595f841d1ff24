"""Checked, resumable, atomic downloads."""

import hashlib
import tarfile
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
        kind, _, expected = self.checksum.rpartition(":")
        if kind == "git":
            kind, content = "sha1", b"blob %d\0" % len(content) + content
        return (
            not expected or hashlib.new(kind or "sha256", content).hexdigest() == expected.lower()
        )


def refuse_if_offline(what: str) -> None:
    if offline():
        raise InputError(f"DEEPXPLORE_OFFLINE forbids downloading {what}. Unset it to download.")


def patient_session() -> Any:
    """It tries again when a server is busy, and waits as long as Retry-After asks."""
    import requests
    from urllib3.util import Retry

    retry = Retry(
        6, connect=1, read=1, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504)
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return session


def download(files: Sequence[Remote], folder: Path) -> None:
    """Fetch the files that `folder` lacks. A file appears only once it is whole and checked."""
    import requests
    from tqdm import tqdm

    def missing() -> list[Remote]:
        return [
            own
            for own in files
            if not ((path := folder / own.name).is_file() and own.matches(path.read_bytes()))
        ]

    remote = None
    try:
        for remote in (wanted := missing())[:1]:
            refuse_if_offline(remote.url)
            folder.mkdir(parents=True, exist_ok=True)
            if len(files) > 1:
                (folder / INCOMPLETE).touch()
        with patient_session() as session:
            for archive in {own.archive for own in wanted} - {""}:
                _unpack(session, [own for own in wanted if own.archive == archive], folder)
            for remote in tqdm(missing(), unit="file", disable=len(files) <= 10):
                _fetch(session, remote, folder / remote.name, quiet=len(files) > 10)
        (folder / INCOMPLETE).unlink(missing_ok=True)
    except requests.RequestException as error:
        raise InputError(
            f"{remote and remote.url} could not be downloaded ({brief(error)}). Run the command "
            "again to go on where it stopped, or save the file as "
            f"{remote and folder / remote.name}."
        ) from error
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({brief(error)}). Set DEEPXPLORE_DATA to a writable "
            "folder with free space."
        ) from error


def _unpack(session: Any, files: Sequence[Remote], folder: Path) -> None:
    """Read one archive only as far as its last wanted file. What it fails to give comes singly."""
    import requests
    from tqdm import tqdm
    from urllib3.exceptions import HTTPError

    if len(wanted := {own.member: own for own in files}) < _FEWEST_FROM_AN_ARCHIVE:
        return
    with (
        suppress(requests.RequestException, HTTPError, tarfile.TarError, EOFError),
        session.get(files[0].archive, stream=True, timeout=60) as response,
        tarfile.open(fileobj=response.raw, mode="r|*") as archive,
        tqdm(total=len(wanted), unit="file") as bar,
    ):
        for member in archive:
            remote = wanted.pop(member.name.partition("/")[2], None) if member.isfile() else None
            if (
                remote
                and (stream := archive.extractfile(member))
                and remote.matches(content := stream.read())
            ):
                (folder / remote.name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / remote.name, content)
                bar.update()
            if not wanted:
                return


def _fetch(session: Any, remote: Remote, target: Path, *, quiet: bool) -> None:
    """What has arrived is kept in a hidden file, from which the next try goes on."""
    from tqdm import tqdm

    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(
        f".{target.name}.{hashlib.sha256(remote.url.encode()).hexdigest()[:8]}.part"
    )
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with session.get(remote.url, headers=headers, stream=True, timeout=60) as response:
        if response.status_code == 416 and have:
            partial.unlink()
            return _fetch(session, remote, target, quiet=quiet)
        response.raise_for_status()
        have = have if response.status_code == 206 else 0
        total = have + int(response.headers.get("Content-Length", 0))
        bar = tqdm(
            desc=remote.name, initial=have, total=total, unit="B", unit_scale=True, disable=quiet
        )
        with bar, partial.open("ab" if have else "wb") as file:
            for chunk in response.iter_content(1 << 14):
                bar.update(file.write(chunk))
    if not remote.matches(partial.read_bytes()):
        partial.unlink()
        raise InputError(
            f"{remote.url} does not match its checksum, so it was discarded. Run the command "
            "again; if that fails too, the publisher has changed the file."
        )
    partial.replace(target)
