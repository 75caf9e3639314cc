"""Look up a built-in by name, or a user's own by import path."""

import inspect
import sys
from collections.abc import Mapping
from hashlib import blake2b
from importlib import import_module
from pathlib import Path
from typing import Any

from fedmdmn.confinement import require_listed
from fedmdmn.errors import Refusal, UserError, suggestion


def search_in(folder: Path) -> None:
    """Let plug-ins be found in `folder`: last, so that no file there hides an installed module."""
    if (place := str(folder.resolve())) not in sys.path:
        sys.path.append(place)


def lookup(name: str, registry: Mapping[str, str], key: str, heading: str) -> Any:
    """Import `registry[name]`, or `name` itself if it has the form `package.module:object`."""
    if name not in registry and ":" not in name:
        raise UserError(f'{key}: "{name}" is unknown. {suggestion(name, registry, heading)}')
    if name not in registry:
        require_listed(name, key)
        search_in(Path.cwd())
    module, _, attribute = registry.get(name, name).partition(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        if name in registry:
            raise
        raise Refusal(
            f'{key}: cannot import "{name}": {error}. Put its file in the working folder, install '
            "it, or add its folder to PYTHONPATH."
        ) from error


def stamp_of(name: str, key: str) -> str:
    """A checksum of the file that defines the plug-in `package.module:object`."""
    file = getattr(inspect.getmodule(lookup(name, {}, key, "")), "__file__", None)
    content = Path(file).read_bytes().replace(b"\r\n", b"\n") if file else b""
    return blake2b(content, digest_size=16).hexdigest()


def stamps(named: Mapping[str, str | None]) -> dict[str, tuple[str, str]]:
    """For each of these keys that names a plug-in, its name and its checksum."""
    return {key: (name, stamp_of(name, key)) for key, name in named.items() if name and ":" in name}


def require_same(theirs: Mapping[str, tuple[str, str]]) -> None:
    """Refuse unless the plug-ins here are those that `stamps` found on another machine."""
    for key, (name, stamp) in theirs.items():
        if stamp_of(name, key) != stamp:
            raise Refusal(
                f'{key}: its file of "{name}" differs from the coordinator\'s. Give it the same.'
            )
