"""A pretrained model's files, from a folder or the Hugging Face hub, without importing the model.

A file that has been downloaded is used as it is, so a model never changes between a run and its
predictions, and no connection is made.
"""

import json
from functools import lru_cache
from pathlib import Path

from fedmdmn.confinement import model_place
from fedmdmn.data.memo import digest
from fedmdmn.errors import UserError
from fedmdmn.values import Json

INSTALL = 'model.pretrained needs transformers: pip install "fedmdmn[pretrained]".'


def cannot_load(name: str, cause: object) -> UserError:
    return UserError(
        f'model.pretrained: cannot load "{name}". Give a hub name, or a folder with config.json '
        f"and model.safetensors. ({' '.join(str(cause).split()):.200})"
    )


def model_file(name: str, file: str) -> Path | None:
    """None if the model has no such file."""
    if (folder := Path(model_place(name))).is_dir():
        return path if (path := folder / file).is_file() else None
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from huggingface_hub.errors import RemoteEntryNotFoundError
    except ImportError as error:
        raise UserError(INSTALL) from error
    try:
        found = try_to_load_from_cache(name, file) or hf_hub_download(name, file)
    except RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise cannot_load(name, error) from error
    return Path(found) if isinstance(found, str) else None


def model_settings(name: str, file: str) -> Json:
    """One of the model's JSON files; empty if it has no such file."""
    if (path := model_file(name, file)) is None:
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise cannot_load(name, f"{file}: {error}") from error


def model_files(name: str) -> list[Path]:
    """The model's config.json, then its weights."""
    files = ["model.safetensors"]
    if model_file(name, files[0]) is None:
        shards = model_settings(name, "model.safetensors.index.json").get("weight_map", {})
        files = sorted(set(shards.values())) or files
    # Weights come first, since downloading them may move the cache on to a newer revision.
    found = {file: model_file(name, file) for file in [*files, "config.json"]}
    if absent := [file for file, path in found.items() if path is None]:
        raise cannot_load(name, f"it has no {absent[0]}")
    return [path for path in reversed(found.values()) if path]


def identity(name: str) -> str:
    """A digest of the model's config and weights. They are read again only if they change."""
    files = model_files(name)
    stats = [file.stat() for file in files]
    return _digest(tuple(files), tuple((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats))


@lru_cache(maxsize=8)
def _digest(files: tuple[Path, ...], stamps: object) -> str:
    return digest(files)
