"""Find a public data set's file: in the user's folder, in the cache, or by download.

No file has been downloaded from its publisher by this code. The checksums of heart disease,
Parkinson's, optdigits and Amazon were checked against copies. Those of MNIST, USPS and SVHN are the
ones that other projects pin for the same addresses.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import pooch

from fedmdmn.data.reader import DataSpec
from fedmdmn.errors import UserError
from fedmdmn.scenario import ScenarioPath


class PublicSpec(DataSpec):
    """A public data set. `path` is a folder to take its files from, instead of downloading."""

    path: ScenarioPath | None = None


@dataclass(frozen=True)
class Remote:
    """One file of a public data set."""

    folder: str
    """The data set's own folder, under the cache or the user's data folder."""
    name: str
    url: str
    checksum: str | None
    """As pooch takes it (`md5:...`). A file that nothing checks is never downloaded."""
    also: tuple[str, ...] = ()
    """Other names under which a local copy is accepted."""
    checked_by_reader: bool = False
    """Download it even with no checksum, since its reader checks its rows and columns."""


def cache() -> Path:
    """Where downloads are kept."""
    return Path(os.environ.get("FEDMDMN_CACHE") or pooch.os_cache("fedmdmn"))


def fetch(remote: Remote, path: Path | None) -> Path:
    """The file, from `path` or else $FEDMDMN_DATA if either is given, and from the cache if not."""
    named = path or (Path(root) if (root := os.environ.get("FEDMDMN_DATA")) else None)
    home = cache() / remote.folder
    for folder in (named / remote.folder, named) if named else (home,):
        for name in (remote.name, *remote.also):
            if (folder / name).exists():
                return folder / name
    if named or not (remote.checksum or remote.checked_by_reader):
        raise UserError(
            f"{remote.name} is missing. Get it from {remote.url} and put it in "
            f"{named / remote.folder if named else home}, or set data.path to its folder."
        )
    try:
        return Path(pooch.retrieve(remote.url, remote.checksum, fname=remote.name, path=home))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        if type(error) is ValueError:
            cause = "its checksum is wrong"
        raise UserError(
            f"cannot download {remote.url} ({cause}). Put {remote.name} in {home}, or set "
            "data.path to its folder."
        ) from error
