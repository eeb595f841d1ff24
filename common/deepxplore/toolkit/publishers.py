"""Asks publishers for their lists of files and checksums."""

from typing import Any

from ..core.errors import InputError, brief
from .download import Remote, refuse_if_offline

GITHUB_API = "https://api.github.com"
GITHUB_FILES = "https://raw.githubusercontent.com"
GITHUB_ARCHIVES = "https://codeload.github.com"
FIGSHARE_API = "https://api.figshare.com/v2"


def _listing(url: str, key: str) -> list[dict[str, Any]]:
    import requests
    from urllib3.util import Retry

    refuse_if_offline(url)
    busy = (429, 500, 502, 503, 504)
    retry = Retry(6, connect=1, read=1, backoff_factor=1, status_forcelist=busy)
    try:
        with requests.Session() as session:
            session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))
            response = session.get(url, timeout=60)
        response.raise_for_status()
        return list(response.json()[key])
    except (requests.RequestException, KeyError, TypeError) as error:
        raise InputError(
            f"{url} gave no list of files ({brief(error)}). Try again later, or download the data "
            "by hand as docs/datasets.md describes."
        ) from error


def github_file(repository: str, commit: str, path: str, checksum: str, into: str = "") -> Remote:
    name = into + path.rpartition("/")[2]
    archive = f"{GITHUB_ARCHIVES}/{repository}/tar.gz/{commit}"
    return Remote(name, f"{GITHUB_FILES}/{repository}/{commit}/{path}", checksum, archive, path)


def authors_weights(folder: str, *hashes: str) -> tuple[Remote, ...]:
    """Model1.h5 and the following in a folder of the DeepXplore authors' repository (MIT)."""
    place = "peikexin9/deepxplore", "7ab6a0246c9244195f11ce37ed60b35a1132208e"
    return tuple(
        github_file(*place, f"{folder}/Model{n}.h5", f"sha256:{checksum}")
        for n, checksum in enumerate(hashes, 1)
    )


def github_folder(repository: str, commit: str, folder: str, into: str) -> list[Remote]:
    """The files of a folder at a fixed commit, each with its Git hash."""
    url = f"{GITHUB_API}/repos/{repository}/git/trees/{commit}?recursive=1"
    files = [
        github_file(repository, commit, item["path"], f"git:{item['sha']}", f"{into}/")
        for item in _listing(url, "tree")
        if item["type"] == "blob" and item["path"].rpartition("/")[0] == folder
    ]
    if not files:
        raise InputError(f"{url} lists nothing in {folder}. See docs/datasets.md for the data.")
    return sorted(files, key=lambda file: file.name)


def figshare_article(article: int) -> list[Remote]:
    return [
        Remote(item["name"].rpartition("/")[2], item["download_url"], f"md5:{item['computed_md5']}")
        for item in _listing(f"{FIGSHARE_API}/articles/{article}", "files")
    ]
