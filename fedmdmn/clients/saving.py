"""A site's part of a checkpoint. It is written at the site, and only its checksum leaves."""

from collections.abc import Collection, Mapping
from hashlib import blake2b
from pathlib import Path

import safetensors.torch
from torch import Tensor

from fedmdmn.clients import checksums
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, Payload, record
from fedmdmn.errors import Refusal
from fedmdmn.protocol.replies import Receipt, Reply, Restored

CHECKSUMS = "checksums"


def to_bytes(state: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({key: value.contiguous() for key, value in state.items()})


def _checksum(content: bytes) -> str:
    return blake2b(content, digest_size=16).hexdigest()


class SavedStates:
    """One site's files of one fit, a file a checkpoint. An empty state needs none."""

    def __init__(self, fit: SiteFit, slot: int) -> None:
        self._folder, self._site = fit.folder / str(slot or ""), fit.site.index

    def _file(self, round: int) -> Path:
        return self._folder / f"{self._site}-{round}.safetensors"

    def write(self, round: int, state: Mapping[str, Tensor]) -> str:
        """Returns the checksum. That exposes a torn file, so the disk is not waited for."""
        if not state:
            return ""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file(round).write_bytes(content := to_bytes(state))
        return _checksum(content)

    def read(self, round: int, checksum: str) -> Payload | None:
        """None if the file is gone or is not as it was written."""
        if not checksum:
            return {}
        content = self._file(round).read_bytes() if self._file(round).is_file() else b""
        return safetensors.torch.load(content) if _checksum(content) == checksum else None

    def remove(self, rounds: Collection[int]) -> None:
        for round in rounds:
            self._file(round).unlink(missing_ok=True)


def _unchanged(fit: SiteFit, receipts: Mapping[str, Receipt], finished: bool) -> Receipt:
    """This site's receipt, if its data fits. Until the end, a target's labels are free."""
    then = receipts[fit.site.name]
    if then.answers is None:
        same = then.data == checksums.of_a_sample(fit.site)
    else:
        now = fit.receipt
        same = then.data == now.data and (then.answers == now.answers or not finished)
    if not same:
        raise Refusal(
            f'the data of "{fit.site.name}" has changed since the checkpoint. Put it back, or '
            "start a new run with another --out."
        )
    return then


@record(CHECKSUMS)
def checksum(fit: SiteFit, inbox: Inbox) -> Receipt:
    return fit.receipt


@record(CHECKSUMS)
def save(fit: SiteFit, inbox: Inbox, slot: int, round: int, stale: list[int]) -> Receipt:
    saved = SavedStates(fit, slot)
    state = saved.write(round, fit.states["state"])
    saved.remove(stale)
    return fit.receipt.model_copy(update={"state": state})


@record(CHECKSUMS)
def confirm(fit: SiteFit, inbox: Inbox, receipts: dict[str, Receipt]) -> Reply:
    _unchanged(fit, receipts, finished=True)
    return Reply()


@record(CHECKSUMS)
def restore(
    fit: SiteFit, inbox: Inbox, slot: int, round: int, receipts: dict[str, Receipt]
) -> Restored:
    """`inbox` has the state only if the checkpoint held it, as those of format 1 do."""
    receipt = _unchanged(fit, receipts, finished=False)
    state = SavedStates(fit, slot).read(round, receipt.state)
    fit.states["state"].update((state or {}) | inbox)
    return Restored(found=state is not None)


@record(CHECKSUMS)
def forget(fit: SiteFit, inbox: Inbox, slot: int, stale: list[int]) -> Reply:
    SavedStates(fit, slot).remove(stale)
    return Reply()
