"""A real site's own settings, and the scenario as they let it run there."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from fedmdmn.data import open_reader
from fedmdmn.data.tables.spec import TabularSpec
from fedmdmn.errors import Refusal, UserError, listing
from fedmdmn.methods import method_class
from fedmdmn.names import fold
from fedmdmn.plugins import search_in
from fedmdmn.protocol.invitation import Address, Invitation
from fedmdmn.scenario import Name, Scenario, ScenarioPath, Settings, files, validate
from fedmdmn.scenario.schema import Names
from fedmdmn.values import Json

SITE_MODELS = "site-models"
MOST_EPSILON, MOST_DELTA = 10, 1e-4
"""Noise takes the gate's place, so the coordinator alone may not choose to have next to none."""
Allowed = Literal["site-models", "row-features", "pooled-rows"]


class SiteSettings(Settings):
    """The keys of a site's file. Paths are relative to it."""

    invitation: ScenarioPath
    data: ScenarioPath
    out: ScenarioPath = Field(default=Path("runs"), validate_default=True)
    state: ScenarioPath = Field(default=Path("site-state"), validate_default=True)
    address: Address | None = None
    gpu: int = Field(default=0, ge=0)
    plugins: Names = ()
    pretrained: dict[str, ScenarioPath] = Field(default_factory=dict)
    peers: dict[Name, Annotated[str, Field(pattern="^[0-9a-f]{64}$")]] = Field(default_factory=dict)
    allow: Annotated[
        tuple[Allowed, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
    ] = ()
    min_count: int = Field(default=5, ge=1)
    """The scenario can raise it, and never lower it."""
    group: Name | None = None
    """The column that names patients, whatever the scenario says."""
    masks: bool = False
    """Whether it takes part only in runs with secure sums."""
    epsilon: float | None = Field(default=None, gt=0)
    """The most that all runs together may spend. With it, the site takes part in no plain run."""
    delta: float = Field(default=1e-5, gt=0, lt=1)

    def as_invited(self, scenario: Scenario) -> "SiteSettings":
        """What the site does not set is as strict as in the scenario that it was shown."""
        privacy = scenario.privacy
        shown = {
            "min_count": max(self.min_count, privacy.min_count),
            "group": scenario.data.get("group"),
            "masks": bool(privacy.masks),
            "epsilon": privacy.epsilon and min(privacy.epsilon, MOST_EPSILON),
            "delta": min(privacy.delta, MOST_DELTA),
        }
        unset = shown.keys() - self.model_fields_set
        return self.model_copy(update={key: shown[key] for key in unset})

    def applied_to(self, scenario: Scenario) -> Scenario:
        """The scenario as this site reads its data by it. One that asks for more is refused."""
        if refused := [what for what in scenario.allow if what not in self.allow]:
            raise Refusal(
                f"it does not let {listing(refused)} leave. Remove that from the scenario's allow, "
                "or ask the site to add it to allow in its settings."
            )
        if method_class(scenario.method).shares_models and SITE_MODELS not in self.allow:
            raise Refusal(
                f"{scenario.method} shows a site's own model to other sites. Use another method, "
                f"or ask the site to add {SITE_MODELS} to allow in its settings."
            )
        if self.masks and not scenario.privacy.masks:
            raise Refusal(
                "it takes part only in secure sums. Set privacy.masks to true, or ask the site "
                "to set masks to false in its settings."
            )
        if self.epsilon and not scenario.privacy.epsilon:
            raise Refusal("it takes part only under differential privacy. Set privacy.epsilon.")
        if scenario.privacy.epsilon and not self.epsilon:
            raise Refusal(
                "privacy.epsilon: noise would take the gate's place, and the site has agreed to no "
                "budget. Send it its invitation again, or ask it to set epsilon in its settings."
            )
        if scenario.harm:
            raise Refusal("harm: faults are planted only in simulations. Remove the key.")
        least = max(scenario.privacy.min_count, self.min_count)
        if (scenario.train.batch_size or least) < self.min_count:
            raise Refusal(f"train.batch_size: it takes no step on fewer than {least} rows.")
        privacy = scenario.privacy.model_copy(update={"min_count": least})
        return scenario.model_copy(update={"data": self._data(scenario.data), "privacy": privacy})

    def _data(self, theirs: Json) -> Json:
        """The `data` block with the site's own path, whatever path the scenario has."""
        if not self.data.exists():
            raise Refusal("data: its settings name a file or folder that is not there.")
        data = theirs | {"path": str(self.data)} | ({"group": self.group} if self.group else {})
        try:
            spec = open_reader(data).spec
        except UserError as error:
            raise Refusal(str(error)) from error
        if isinstance(spec, TabularSpec) and spec.group and spec.codes(fold(spec.group)):
            raise Refusal("data.missing: it takes no codes for the column that names patients.")
        for key, value in spec:
            if key != "path" and _holds_a_path(value):
                raise Refusal(f"data.{key}: it reads no file but the one that its settings name.")
        return data


def _holds_a_path(value: object) -> bool:
    if isinstance(value, Settings | dict):
        value = list(dict(value).values())
    if isinstance(value, list | tuple):
        return any(map(_holds_a_path, value))
    return isinstance(value, Path)


def read_settings(file: Path) -> tuple[SiteSettings, Invitation]:
    if not file.is_file():
        raise UserError(f"{file}: no such file. A site's settings name its invitation and data.")
    raw = files.read_keys(file, "a site's settings", "invitation and data")
    try:
        settings = validate(SiteSettings, raw, folder=file.parent)
        invitation = Invitation.read(settings.invitation)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    if not settings.data.exists():
        raise UserError(f"{file}: data: {settings.data} is not there.")
    if settings.plugins:
        search_in(file.parent)
    peers = {fold(site): key for site, key in settings.peers.items()}
    return settings.as_invited(invitation.scenario).model_copy(update={"peers": peers}), invitation
