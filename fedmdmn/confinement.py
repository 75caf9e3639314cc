"""At a real site, a name that the coordinator sent opens only what the site's own settings list.

The check is where names are opened, so it holds however a name came: in a scenario, in a plan or
beside a model.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from fedmdmn.errors import Refusal

_listed: tuple[Collection[str], Mapping[str, Path]] | None = None


@contextmanager
def confined(plugins: Collection[str], models: Mapping[str, Path]) -> Iterator[None]:
    """Hold every thread to these plug-ins, and to the pretrained models in these folders."""
    global _listed
    before, _listed = _listed, (plugins, models)
    try:
        yield
    finally:
        _listed = before


def require_listed(plugin: str, key: str) -> None:
    if _listed and plugin not in _listed[0]:
        raise Refusal(
            f'{key}: the site does not list the plug-in "{plugin:.200}". To let it run, the site '
            "adds it to plugins in its settings."
        )


def model_place(name: str) -> str:
    """Where a pretrained model is: at a real site in its folder, and elsewhere by its name."""
    if not _listed:
        return name
    folder = _listed[1].get(name) or _listed[1].get(PureWindowsPath(name).name)  # or a POSIX one
    if not (folder and folder.is_dir()):
        raise Refusal(
            f'model.pretrained: the site lists no folder for "{name:.200}", and downloads nothing. '
            "To use it, the site adds the name and its folder to pretrained in its settings."
        )
    return str(folder)
