"""A site's own record: a line for each reply that it sent, and the warnings that it kept."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fedmdmn.errors import Notice
from fedmdmn.privacy.warnings import coded, tell
from fedmdmn.seeds import seed_of
from fedmdmn.values import Json

if TYPE_CHECKING:
    from fedmdmn.core.exchange import Declared
    from fedmdmn.protocol.transport import Answer

SENT = "sent.jsonl"


def file_of(site: str, folder: Path) -> Path:
    """Where a simulated site's lines are, until the run joins them. Its name may be any text."""
    return folder / f"{seed_of(site):016x}.{SENT}"


class Log:
    """Lines wait here until `write`, so that a run which never starts leaves no file."""

    def __init__(self, site: str, kept: bool) -> None:
        self._site, self._kept = site, kept
        self.stamp: Json = {"site": site}
        """It goes into every line."""
        self._lines: list[str] = []
        self._told: set[str] = set()
        self._file: Path | None = None
        self._scored = False

    def add(self, note: Json, declared: "Declared", answer: "Answer") -> None:
        """A reply in words and figures is given whole, and a tensor by its kind and shape."""
        if not self._kept:
            return
        line = self.stamp | {k: note.get(k) for k in ("exchange", "fit", "round")}
        if declared.record:
            line |= {"kind": declared.record.kind, "bytes": len(answer.text)}
            self._lines.append(f'{json.dumps(line)[:-1]}, "reply": {answer.text}}}\n')
        else:
            kinds = {name: carries.kind for name, carries in declared.fields.items()}
            line["bytes"] = sum(tensor.nbytes for tensor in answer.tensors.values())
            line["tensors"] = {n: [kinds.get(n), *each.shape] for n, each in answer.tensors.items()}
            self._lines.append(json.dumps(line) + "\n")
        self._scored |= note["exchange"] == "score"
        if self._scored and self._file:  # any reply may now be the run's last
            self.write(self._file)

    def add_error(self, reason: str) -> None:
        self._lines.append(json.dumps(self.stamp | {"error": reason}) + "\n")

    def write(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a", encoding="utf-8") as stream:
            stream.writelines(self._lines)
        self._lines, self._file = [], file

    def keep_home(self, notices: Iterable[Notice]) -> list[Notice]:
        """Tell the warnings here, once each, and return their codes."""
        codes = []
        for notice in notices:
            codes.append(code := coded(notice))
            if code != notice and notice.message not in self._told:
                self._told.add(notice.message)
                tell(self._site, notice)
        return codes
