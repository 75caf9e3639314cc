"""Know our files by their names and first bytes, in a folder that has no list of them.

A stored folder may have no list, and a copy made with `cp *` leaves it behind.
"""

import re
from pathlib import Path

_SUMMARY = rb'\{\s*"format": \d+,\s*"version": "[^"]*",\s*'
_CHECKPOINT = rb'(?s).{8}\{"__metadata__":\{"(digest":"[0-9a-f]{32}"|header":"\{\\"format\\")'
_ANY = b""

_PROOFS = {
    "run": {
        "result.json": _SUMMARY + b'"method"',
        "checkpoint.safetensors": _CHECKPOINT,
        "checkpoint.previous.safetensors": _CHECKPOINT,
    },
    "comparison": {"comparison.json": _SUMMARY + b'"name"', ".comparison": rb"\Z"},
    "study": {"study.json": _SUMMARY + b'"name"', ".study": rb"\Z"},
    "adaptation": {"result.json": _SUMMARY + rb'"method": "[^"]*",\s*"adapted"'},
}
"""One of these makes the folder ours."""

_OTHERS = {
    "run": {
        "checkpoint.safetensors": _ANY,  # a damaged one, beside a sound one
        "scenario.yaml": rb"data:\r?\n  kind: ",
        "metrics.jsonl": rb'\{"round": 1\b|\Z',
        "model.safetensors": rb'(?s).{8}\{"__metadata__":\{"fedmdmn"',
        "predictions.csv": b"site,id,",
        "sent.jsonl": b'{"site": ',
        "embedding.npz": rb"(?s).{30}site\.npy",
    },
    "adaptation": {},
    "comparison": {
        "comparison.csv": b"method,score,mean,spread,",
        "targets.csv": b"method,target,score,mean,",
        "comparison.md": b"Score: ",
        "comparison.tex": b"Score: ",
    },
    "study": {
        "effects.csv": b"target,source,effect,low,high,",
        "agreement.csv": b"target,signal,spearman,",
        "transfer.csv": b"source,target,score,low,high",
        "dose.csv": b"target,site,kind,strength,",
        "nearest.csv": b"target,sources,added,",
    },
}

_REPORT = {
    "report.html": rb"(?s)<!DOCTYPE html>.*default-src 'none'; img-src data:; style-src",
    "graph.png": rb"(?s)\x89PNG.*Matplotlib",
    "graph.graphml": b"<graphml ",
    "figures/*.svg": rb'(?s)<svg xmlns:xlink=.*<g id="figure_1">',
}


def _matching(folder: Path, beginnings: dict[str, bytes]) -> list[str]:
    def begins(file: Path, beginning: bytes) -> bool:
        with file.open("rb") as stream:
            return bool(re.match(beginning, stream.read(1024)))

    return [
        file.relative_to(folder).as_posix()
        for pattern, beginning in beginnings.items()
        for file in sorted(folder.glob(pattern))
        if file.is_file() and begins(file, beginning)
    ]


def files(folder: Path, kind: str) -> list[str]:
    """Our files in a folder of this kind; none unless something there proves that it is one."""
    if not (proofs := _matching(folder, _PROOFS.get(kind, {}))):
        return []
    return [*proofs, *_matching(folder, _OTHERS[kind] | _REPORT)]
