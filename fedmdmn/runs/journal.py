"""A run's rehearsals on disk, finished or under way, so that resuming carries them all on."""

import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fedmdmn.errors import UserError
from fedmdmn.files import write_atomically
from fedmdmn.folders import Folder
from fedmdmn.forecast.auto import Auto
from fedmdmn.forecast.rehearsals import Memory, R, Rehearsed
from fedmdmn.methods import UNADAPTED
from fedmdmn.runs import checkpoint
from fedmdmn.runs.resolve import as_today
from fedmdmn.scenario.files import differences
from fedmdmn.scenario.stored import StoredScenario
from fedmdmn.seeds import seed_of
from fedmdmn.server.federation import Federation
from fedmdmn.server.fit import Fit
from fedmdmn.server.usage import Usage
from fedmdmn.stamp import code_stamp
from fedmdmn.values import Json

SITES = ".sites"
"""Under a simulated run's folder, the sites' own files. They go when the run is finished."""
NAME = "rehearsals.json"
UNDER_WAY = ".rehearsals"
"""A folder of checkpoints, one for each rehearsal that outlasts the time between checkpoints."""


class _Saved(BaseModel):
    format: int = 1
    scenario: StoredScenario
    checksums: dict[str, int]
    """Of the sources' data."""
    fits: dict[str, Rehearsed] = {}
    sent: dict[str, dict[str, int]] = {}
    exchanges: int = 0
    usages: dict[str, Usage] = {}


def scenario_in(out: Path) -> Json:
    """The keys with which the rehearsals in a folder were begun; none if that is not known."""
    try:
        return dict(json.loads((out / NAME).read_bytes())["scenario"])
    except (OSError, ValueError, KeyError, TypeError):  # there are none, or they are damaged
        return {}


class Journal(Memory):
    """`interval` is the seconds between a fit's checkpoints."""

    def __init__(self, folder: Folder, federation: Federation, interval: float) -> None:
        super().__init__()
        self.folder, self.federation, self.interval = folder, federation, interval
        self._checksums: dict[str, int] = {}
        self._usages: dict[str, Usage] = {}

    def recall(self) -> None:
        if self._checksums:
            return
        federation, scenario = self.federation, self.federation.scenario
        method = UNADAPTED if scenario.method == Auto.name else scenario.method
        self._checksums = federation.begin(federation.enrol(method)).checksums()
        old = self._stored()
        if old and (changed := differences(as_today(old.scenario), scenario)):
            raise UserError(
                f"{self.folder.path}: {', '.join(changed)} changed since this run began. Resume "
                "it as it was, or start a new run with another --out."
            )
        if (
            old
            and old.checksums == self._checksums
            and not differences(scenario, as_today(old.scenario))
        ):
            self.fits = old.fits
            self._usages = {key: own for key, own in old.usages.items() if key in old.fits}
            federation.usages += self._usages.values()
            federation.channel.carry_on(old.sent, old.exchanges)
        else:
            self.folder.remove(UNDER_WAY)
            self.keep({})

    def _stored(self) -> _Saved | None:
        if NAME not in self.folder.names():
            return None
        try:
            return _Saved.model_validate_json((self.folder.path / NAME).read_bytes())
        except ValidationError:  # it is damaged, and the rehearsals can be made again
            return None

    def keep(self, fits: Mapping[str, Rehearsed]) -> None:
        super().keep(fits)
        channel = self.federation.channel
        saved = _Saved(
            scenario=self.federation.scenario,
            checksums=self._checksums,
            fits=self.fits,
            sent={site: dict(own) for site, own in channel.sent.items()},
            exchanges=channel.exchanges,
            usages=self._usages,
        )
        self.folder.write(NAME, saved.model_dump_json())

    def once(self, key: str, form: type[R], make: Callable[[], R]) -> R:
        path = self.folder.path / UNDER_WAY / f"{seed_of(key)}.json"
        try:
            return form.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):  # it is yet to be made, or is damaged
            self.folder.file(SITES)
            found = make()
        self.folder.file(UNDER_WAY).mkdir(exist_ok=True)
        write_atomically(path, found.model_dump_json())
        self.keep({})
        return found

    def train(self, fit: Fit, key: str) -> None:
        fit.slot, saved_at = seed_of(key), time.perf_counter()
        path = self.folder.path / UNDER_WAY / str(fit.slot)

        def save(fit: Fit) -> None:
            nonlocal saved_at
            if time.perf_counter() - saved_at >= self.interval:
                for name in (UNDER_WAY, SITES):
                    self.folder.file(name)
                checkpoint.write(Folder(path, "run"), checkpoint.Checkpoint(fit.snapshot(), {}, 0))
                saved_at = time.perf_counter()

        with fit.held():
            found = checkpoint.read(path)
            if found and found.code == code_stamp():
                fit.restore(found.snapshot)
            fit.train(save)
        self._usages[key] = fit.server.usage
