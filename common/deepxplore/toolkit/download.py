"""Checked, resumable, atomic downloads."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.environment import offline
from ..core.errors import InputError, brief


@dataclass(frozen=True)
class Remote:
    """A file to download.

    Attributes:
        name: Its path under the data set's folder.
        checksum: "sha256:...", "md5:...", or "git:..." for the hash of a Git blob. It is empty
            if the caller checks the content itself.
    """

    name: str
    url: str
    checksum: str


def refuse_if_offline(what: str) -> None:
    if offline():
        raise InputError(f"DEEPXPLORE_OFFLINE forbids downloading {what}. Unset it to download.")


def download(files: Sequence[Remote], folder: Path) -> None:
    """Fetch the files that `folder` lacks. A file appears only once it is whole and checked."""
    import pooch
    import requests
    from tqdm import tqdm

    pooch.get_logger().setLevel("WARNING")
    many = len(files) > 10
    with requests.Session() as session:
        for remote in tqdm(files, unit="file", disable=not many):
            target = folder / remote.name
            partial = target.parent / (
                f".{target.name}.{hashlib.sha256(remote.url.encode()).hexdigest()[:8]}.part"
            )
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                downloader = _Resuming(session, partial, remote, quiet=many)
                by_git = remote.checksum.startswith("git:")
                known = None if by_git else remote.checksum or None
                if by_git and target.exists() and _git_hash(target) != remote.checksum:
                    target.unlink()
                pooch.retrieve(remote.url, known, target.name, target.parent, downloader=downloader)
            except InputError:
                raise
            except requests.RequestException as error:
                raise InputError(
                    f"{remote.url} could not be downloaded ({brief(error)}). Run the command "
                    f"again to go on where it stopped, or save the file as {target}."
                ) from error
            except OSError as error:
                raise InputError(
                    f"{target} cannot be written ({brief(error)}). Set DEEPXPLORE_DATA to a "
                    "writable folder with free space."
                ) from error
            except ValueError as error:
                raise InputError(
                    f"{remote.url} does not match its checksum, so it was discarded. Run the "
                    "command again; if that fails too, the publisher has changed the file."
                ) from error


def _git_hash(path: Path) -> str:
    content = path.read_bytes()
    return "git:" + hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class _Resuming:
    """A pooch downloader that keeps what it got, since pooch's own starts again from zero."""

    session: Any
    partial: Path
    remote: Remote
    quiet: bool

    def __call__(self, url: str, output_file: str, pooch: Any) -> None:
        from tqdm import tqdm

        refuse_if_offline(url)
        have = self.partial.stat().st_size if self.partial.exists() else 0
        headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
        with self.session.get(url, headers=headers, stream=True, timeout=60) as response:
            if response.status_code == 416 and have:
                self.partial.unlink()
                return self(url, output_file, pooch)
            response.raise_for_status()
            have = have if response.status_code == 206 else 0
            total = have + int(response.headers.get("Content-Length", 0))
            bar = tqdm(
                desc=self.remote.name,
                initial=have,
                total=total,
                unit="B",
                unit_scale=True,
                disable=self.quiet,
            )
            with bar, self.partial.open("ab" if have else "wb") as file:
                for chunk in response.iter_content(1 << 14):
                    bar.update(file.write(chunk))
        checksum = self.remote.checksum
        if checksum.startswith("git:") and _git_hash(self.partial) != checksum:
            self.partial.unlink()
            raise ValueError("wrong checksum")
        shutil.move(self.partial, output_file)
