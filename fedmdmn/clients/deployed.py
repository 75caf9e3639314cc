"""The `ClientApp` at a real site, where its own operator says what is read and what may leave."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch
from flwr.app import ConfigRecord, Context, Error, Message
from pydantic import Field
from safetensors.torch import load

from fedmdmn import predictions
from fedmdmn.clients.app import SiteApp, answer_all
from fedmdmn.clients.log import SENT, Log
from fedmdmn.clients.node import Node
from fedmdmn.clients.peers import pin, secret_in
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.clients.saving import to_bytes
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.plan import Plan
from fedmdmn.errors import Refusal, RunError, UserError, listing
from fedmdmn.files import replacing
from fedmdmn.folders import Folder
from fedmdmn.methods import method_class
from fedmdmn.models import store
from fedmdmn.models.predictor import Model
from fedmdmn.names import fold
from fedmdmn.privacy.budget import Budget
from fedmdmn.privacy.masks import Keyring, Offer
from fedmdmn.protocol.transport import Failure
from fedmdmn.scenario import Name, Scenario, ScenarioPath, Settings, validate
from fedmdmn.scenario.files import to_yaml
from fedmdmn.seeds import seed_of
from fedmdmn.values import Json

SITE_MODELS, SPENT = "site-models", "spent.sqlite"
MOST_EPSILON = 10
"""Noise takes the gate's place, so the coordinator alone may not choose to have next to none."""


class NodeSettings(Settings):
    """A SuperNode's `--node-config`."""

    site: Name
    data: ScenarioPath
    out: ScenarioPath = Path("runs")
    allow: str = ""
    min_count: int = Field(default=5, ge=1)
    """The scenario can raise it, and never lower it."""
    group: Name | None = None
    """The column that names patients, whatever the scenario says."""
    masks: bool = False
    """Whether it takes part only in runs with secure sums."""
    epsilon: float | None = Field(default=None, gt=0)
    """The most that all runs together may spend. With it, the site takes part in no plain run."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    gpu: int = 0


class DeployedNode(Node):
    def __init__(self, context: Context) -> None:
        try:
            self.settings = validate(NodeSettings, dict(context.node_config), "--node-config")
        except UserError as error:
            raise Refusal(str(error)) from error
        super().__init__(context.node_config, RowCache())
        self.context = context
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.log = Log(self.settings.site, kept=True, time=now, run=context.run_id)
        # Flower may start a new process for each message, so all that must last is in the context.
        known = context.state.config_records.get("node")
        self.name = str(known["name"]) if known else self.settings.site
        if known and (ring := known.get("keyring")):
            self.keyring = Keyring.restored(self.name, secret_in(self._out), str(ring))
        for key, kept in context.state.config_records.items():
            if key.isdecimal():
                fit = self.fits[int(key)] = SiteFit(self, str(kept["plan"]))
                for kind, content in kept.items():
                    if isinstance(content, bytes):
                        fit.states[kind].update(load(content))

    @property
    def _out(self) -> Path:
        return self.settings.out.resolve()

    def remember(self) -> None:
        """Put all that must last into the context, and what is about to leave into the log."""
        self.log.write(self._out / SENT)
        self.context.state.clear()
        ring = self.keyring.state() if self.keyring else ""
        self.context.state["node"] = ConfigRecord({"name": self.name, "keyring": ring})
        for number, fit in self.fits.items():
            states = {kind: to_bytes(state) for kind, state in fit.states.items()}
            self.context.state[str(number)] = ConfigRecord({"plan": fit.plan_text, **states})

    def failure(self, error: Exception) -> Failure:
        fault = _told(error, str(self.config["site"]))
        self.log.add_error(fault.reason)
        return fault

    def own(self, scenario: Scenario) -> Scenario:
        """Also takes the coordinator's spelling of the site's name."""
        self.name = next(site for site in scenario.sites if fold(site) == fold(self.name))
        granted = self.settings.allow.replace(",", " ").split()
        if refused := [what for what in scenario.allow if what not in granted]:
            raise Refusal(
                f"it does not let {listing(refused)} leave. Remove that from the scenario's allow, "
                "or ask the site to add it to allow in its --node-config."
            )
        if method_class(scenario.method).shares_models and SITE_MODELS not in granted:
            raise Refusal(
                f"{scenario.method} shows a site's own model to other sites. Use another method, "
                f"or ask the site to add {SITE_MODELS} to allow in its --node-config."
            )
        if self.settings.masks and not scenario.privacy.masks:
            raise Refusal("it takes part only in secure sums. Set privacy.masks to true.")
        if self.settings.epsilon and not scenario.privacy.epsilon:
            raise Refusal("it takes part only under differential privacy. Set privacy.epsilon.")
        least = max(scenario.privacy.min_count, self.settings.min_count)
        if (scenario.train.batch_size or least) < self.settings.min_count:
            raise Refusal(f"train.batch_size: it takes no step on fewer than {least} rows.")
        privacy = scenario.privacy.model_copy(update={"min_count": least})
        data = self._own_data(scenario.data)
        data |= {"group": self.settings.group} if self.settings.group else {}
        return scenario.model_copy(update={"data": data, "privacy": privacy})

    def budget(self, scenario: Scenario) -> Budget:
        """With no epsilon of its own, the site's is this run's, so it has none left for another."""
        assert scenario.privacy.epsilon
        epsilon = self.settings.epsilon or min(scenario.privacy.epsilon, MOST_EPSILON)
        return Budget(self._out / SPENT, epsilon, self.settings.delta)

    def new_keyring(self) -> Keyring:
        return Keyring(self.name, secret_in(self._out))

    def trust(self, peers: Mapping[str, Offer]) -> None:
        pin(self._out, peers)
        super().trust(peers)

    def _own_data(self, data: Mapping[str, Any]) -> Json:
        """The scenario's `data` block, reading from where this site says."""
        path = self.settings.data
        if not path.exists():
            raise Refusal("--node-config: data names no file or folder there.")
        if path.is_file() and not data.get("site"):  # a file a site
            if not fold(path.name).startswith(f"{fold(self.name)}."):
                raise Refusal(
                    "--node-config: the scenario has no data.site, so the file under data must "
                    f"be named after its site, as in {self.name}{path.suffix}."
                )
            path = path.parent
        return {**data, "path": str(path)}

    def folder(self, plan: Plan) -> Path:
        """A resumed run has another id, but the same plan."""
        text = plan.model_dump_json(exclude={"scenario": {"engine", "device"}})
        return self._out / "checkpoints" / f"{seed_of(text):016x}"

    def keep(self, plan: Plan, model: Model, lines: Path) -> None:
        """In a folder that `fedmdmn predict` takes."""
        folder = Folder(self._out / str(self.context.run_id), "run")
        if self.name in plan.scenario.targets:
            with replacing(folder.file("predictions.csv")) as file:
                predictions.write_rows(file, [predictions.header(plan.task)])
                file.write(lines.read_bytes())
            lines.unlink()
        store.write(folder.file("model.safetensors"), model, plan.card())
        folder.write("scenario.yaml", to_yaml(self.own(plan.scenario)))


def _told(error: Exception, site: str) -> Failure:
    """An error's text can quote a cell, so it goes to this site's log and no further."""
    whole = Failure.of(error)
    print(f"fedmdmn: {whole.reason}", file=sys.stderr, flush=True)
    if isinstance(error, RunError):
        return whole
    look = "Its SuperNode's log says more."
    if not isinstance(error, UserError):
        return Failure(whole.code, f"{type(error).__name__}. {look}")
    reason = str(error) if isinstance(error, Refusal) else f"its data is refused. {look}"
    return Failure(whole.code, f'site "{site}": {reason}')


class DeployedSiteApp(SiteApp):
    def answer(self, message: Message, context: Context) -> Message:
        torch.set_num_threads(1)  # rounding depends on the count
        try:
            node = DeployedNode(context)
            [reply] = answer_all([(message, node)], None)
            node.remember()
        except Exception as error:
            fault = _told(error, str(context.node_config.get("site", "?")))
            return Message(Error(int(fault.code), fault.reason), reply_to=message)
        return reply
