"""A run between two rounds, as the server has it. Each site keeps its own state."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from hashlib import blake2b
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fedmdmn.core.exchange import Payload
from fedmdmn.core.plan import Plan
from fedmdmn.core.state import DISTANCES, SOURCE_WEIGHTS
from fedmdmn.errors import Notice, UserError
from fedmdmn.files import write_atomically
from fedmdmn.folders import Folder
from fedmdmn.methods import METHODS
from fedmdmn.protocol.replies import Receipt
from fedmdmn.server.fit import Snapshot
from fedmdmn.stamp import code_stamp
from fedmdmn.values import Json

FORMAT = 2
LATEST, PREVIOUS = "checkpoint.safetensors", "checkpoint.previous.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    snapshot: Snapshot
    sent: Json
    """The ledger so far."""
    seconds: float
    exchanges: int = 0
    code: str = field(default_factory=code_stamp)
    """The stamp of the code that wrote it."""


def _digest(header: str, tensors: Payload) -> str:
    digest = blake2b(header.encode(), digest_size=16)
    for key in sorted(tensors):
        digest.update(key.encode() + tensors[key].numpy().tobytes())
    return digest.hexdigest()


def write(folder: Folder, checkpoint: Checkpoint) -> None:
    """Save it, keeping the one before in case this one is later found damaged."""
    snapshot = checkpoint.snapshot
    owners = {"server": snapshot.state, "framework": snapshot.framework}
    tensors = {
        f"{owner}/{key}": value.contiguous().clone()
        for owner, state in owners.items()
        for key, value in state.items()
    }
    header = json.dumps(
        {
            "format": FORMAT,
            "code": checkpoint.code,
            "rounds": snapshot.done,
            "plan": snapshot.plan.model_dump(mode="json"),
            "findings": snapshot.findings,
            "notices": [asdict(notice) for notice in snapshot.notices],
            "receipts": {site: own.model_dump() for site, own in snapshot.receipts.items()},
            "sent": checkpoint.sent,
            "seconds": checkpoint.seconds,
            "exchanges": checkpoint.exchanges,
        }
    )
    content = save(tensors, {"header": header, "digest": _digest(header, tensors)})
    if (latest := folder.file(LATEST)).exists():
        latest.replace(folder.file(PREVIOUS))
    write_atomically(latest, content)


def read(folder: Path) -> Checkpoint | None:
    """The newest sound checkpoint in a run's folder, or None if there is none."""
    for path in (folder / LATEST, folder / PREVIOUS):
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError):
            metadata, tensors = {}, {}
        if metadata.get("digest") != _digest(metadata.get("header", ""), tensors):
            if path.exists():  # out of the way, or the next write would make it the fallback
                own = Folder(folder, "run")
                own.file(path.name).replace(own.file(f"{path.stem}.damaged"))
            continue
        header = json.loads(metadata["header"])
        if header["format"] > FORMAT:
            raise UserError(f"{path}: written by a newer fedmdmn. Upgrade to resume it.")
        return _opened(header, tensors)
    return None


def _opened(header: Json, tensors: Payload) -> Checkpoint:
    owners: defaultdict[str, Payload] = defaultdict(dict)
    for name, tensor in tensors.items():
        owner, _, key = name.partition("/")
        owners[owner][key] = tensor
    plan, state, framework = (
        Plan.model_validate(header["plan"]),
        owners["server"],
        owners["framework"],
    )
    receipts, site_states = header.get("receipts", {}), {}
    if header["format"] == 1:  # it held the sites' states, and the framework's among the method's
        for site, number in plan.index.items():
            site_states[site] = owners[str(number)]
            receipts[site] = {"data": int(site_states[site].pop("fingerprint")), "state": ""}
        framework[DISTANCES.name] = state[DISTANCES.name]
        if "shares" in state and plan.scenario.method in METHODS:
            framework[SOURCE_WEIGHTS.name] = state.pop("shares")
    receipts = {site: Receipt.model_validate(own) for site, own in receipts.items()}
    notices = [Notice(**notice) for notice in header["notices"]]
    snapshot = Snapshot(
        header["rounds"], plan, state, framework, header["findings"], notices, receipts, site_states
    )
    return Checkpoint(
        snapshot,
        header["sent"],
        header["seconds"],
        header.get("exchanges", 0),
        header.get("code", ""),
    )
