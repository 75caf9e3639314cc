"""The node of a real site, whose own settings say what is read, what may leave and what is kept."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fedmdmn import predictions
from fedmdmn.clients.log import Log
from fedmdmn.clients.node import Node
from fedmdmn.clients.peers import keyring_in, pin
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.clients.site_settings import SiteSettings
from fedmdmn.core.plan import Plan
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import Refusal, RunError, UserError
from fedmdmn.files import replacing
from fedmdmn.folders import Folder
from fedmdmn.models import store
from fedmdmn.models.predictor import Model
from fedmdmn.names import fold
from fedmdmn.privacy.budget import Budget
from fedmdmn.privacy.counts import Patients
from fedmdmn.privacy.masks import Keyring, Offer
from fedmdmn.protocol.invitation import Invitation
from fedmdmn.protocol.transport import Failure
from fedmdmn.scenario import Scenario
from fedmdmn.scenario.files import to_yaml
from fedmdmn.seeds import seed_of
from fedmdmn.terminal import say

SPENT = "spent.sqlite"


def _parts_a_patient(before: Patients, after: Patients) -> bool:
    if before.group is None or before.group is after.group:
        return False
    now = np.arange(len(before.group)) if after.group is None else after.group
    return len(np.unique([before.group, now], axis=1).T) > len(np.unique(before.group))


class DeployedNode(Node):
    """It lasts for one attempt at a run."""

    def __init__(self, invitation: Invitation, settings: SiteSettings, cache: RowCache) -> None:
        super().__init__({"site": invitation.site, "gpu": settings.gpu}, cache)
        self.settings, self.log = settings, Log(self.name, kept=True)
        self._shown = invitation.scenario

    def note_the_time(self) -> None:
        self.log.stamp["time"] = datetime.now(UTC).isoformat(timespec="seconds")

    def failure(self, error: Exception) -> Failure:
        """An error's text can quote a cell, so it is told here and goes no further."""
        fault, look = Failure.of(error), "The site's own terminal says more."
        say(fault.reason)
        if isinstance(error, UserError):
            why = str(error) if isinstance(error, Refusal) else f"its data is refused. {look}"
            fault = Failure(fault.code, f'site "{self.name}": {why}')
        elif not isinstance(error, RunError):
            fault = Failure(fault.code, f"{type(error).__name__}. {look}")
        self.log.add_error(fault.reason)
        return fault

    def own(self, scenario: Scenario) -> Scenario:
        """Also takes the scenario's spelling of the site's name."""
        self.name = {fold(site): site for site in scenario.sites}[fold(self.name)]
        return self.settings.applied_to(scenario)

    @cached_property
    def _as_shown(self) -> Rows:
        return super().rows(self._shown)[1]

    def rows(self, scenario: Scenario) -> tuple[Reader[Any], Rows]:
        """Many keys bear on who counts as a patient, so it is the outcome that is checked."""
        self.own(scenario)  # so that its refusals come first
        shown, (reader, rows) = self._as_shown, super().rows(scenario)
        if len(rows) != len(shown) or _parts_a_patient(shown.patients, rows.patients):
            raise Refusal(
                "data: its rows or its patients would be other than in its invitation's scenario. "
                "If that is meant, send the site its invitation again."
            )
        return reader, rows

    def budget(self, scenario: Scenario) -> Budget:
        assert self.settings.epsilon
        return Budget(self.settings.state / SPENT, self.settings.epsilon, self.settings.delta)

    def new_keyring(self) -> Keyring:
        return keyring_in(self.settings.state, self.name)

    def trust(self, peers: Mapping[str, Offer]) -> None:
        assert self.keyring
        code = pin(self.settings.state, self.keyring, peers, self.settings.peers)
        say(f"The sites' keys for secure sums, which must read the same at every site: {code}")
        super().trust(peers)

    def folder(self, plan: Plan) -> Path:
        """A resumed run has the same plan."""
        text = plan.model_dump_json(exclude={"scenario": {"engine", "device"}})
        return self.settings.out / "checkpoints" / f"{seed_of(text):016x}"

    @cached_property
    def _results(self) -> Folder:
        paths = (self.settings.out / str(number) for number in count(1))
        return Folder(next(path for path in paths if not path.exists()), "run")

    def keep(self, plan: Plan, model: Model, lines: Path) -> None:
        """In a folder that `fedmdmn predict` takes."""
        folder, kept = self._results, "model"
        if self.name in plan.scenario.targets:
            with replacing(folder.file("predictions.csv")) as file:
                predictions.write_rows(file, [predictions.header(plan.task)])
                file.write(lines.read_bytes())
            lines.unlink()
            kept = "model and predictions.csv"
        store.write(folder.file("model.safetensors"), model, plan.card())
        folder.write("scenario.yaml", to_yaml(self.own(plan.scenario)))
        say(f"Saved the {kept} in {folder.path}.")
