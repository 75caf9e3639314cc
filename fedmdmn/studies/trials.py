"""Variations of a scenario, each named by all that decides its result."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from math import prod
from typing import Any

from fedmdmn.core.defaults import with_defaults
from fedmdmn.errors import UserError, listing
from fedmdmn.forecast.auto import Auto
from fedmdmn.methods import method_class
from fedmdmn.methods.linear import Linear
from fedmdmn.plugins import stamps
from fedmdmn.runs.resolve import Resolved, ScenarioLike, resolve
from fedmdmn.scenario import Harm, Scenario
from fedmdmn.stamp import code_stamp
from fedmdmn.studies.inventory import Inventory, take_inventory

MAX_RUNS = 100_000
MOST_RAW_COEFFICIENTS = 2**18
"""Of a linear model on pixels or samples, which takes hundreds of passes over the rows."""


@dataclass(frozen=True)
class Probes:
    """How a fit's targets are scored, beyond once at its end."""

    curves: bool = False
    """Whether also between rounds."""
    labels: tuple[int, ...] = ()
    """Also after handing over each of these numbers of labels."""
    unseen: bool = False
    """Whether they are absent from training."""


@dataclass(frozen=True)
class Trial:
    """One fit to make. Trials with the same name are equal, and are made once."""

    name: str
    title: str = field(compare=False)
    resolved: Resolved = field(compare=False)
    bare: bool = field(default=False, compare=False)
    """Whether its targets' scores are all that is kept. Otherwise it is an ordinary run."""
    probes: Probes = field(default=Probes(), compare=False)

    def probed(self, probes: Probes) -> "Trial":
        if probes == self.probes:
            return self
        stem, _, key = self.name.rpartition("-")
        return replace(self, name=f"{stem}-{_digest(f'{key} {probes}')}", probes=probes)

    @property
    def folder(self) -> str:
        """An ordinary run's. Like `file`, it is relative to the output folder."""
        return f"runs/{self.name}"

    @property
    def file(self) -> str:
        return f"fits/{self.name}.json" if self.bare else f"{self.folder}/result.json"


def _code(scenario: Scenario) -> str:
    """What stands for a run's code: ours, and the file of each plug-in."""
    named = {"method": scenario.method, "model.encoder": scenario.model.encoder}
    named["data.kind"] = scenario.data["kind"]
    for i, name in enumerate(scenario.options.get(Auto.name, {}).get("candidates") or ()):
        named[f"options.auto.candidates.{i}"] = name
    return code_stamp() + "".join(stamp for _, stamp in stamps(named).values())


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:24].strip("-") or "x"


@dataclass(frozen=True)
class Template:
    """A checked scenario for one method, to vary without reading the data again."""

    resolved: Resolved
    inventory: Inventory

    def filled(self, scenario: Scenario, sources: Collection[str]) -> Scenario:
        """With the defaults that a run on these sources would fill in."""
        known, suited = self.inventory, method_class(scenario.method).suit(scenario)
        rows = [known.training[site] for site in sources]
        return with_defaults(suited, known.inputs, rows, known.labels.outputs)

    def halved(self) -> "Template":
        """With half of each target's rows held out, to be scored."""
        scenario = self.resolved.scenario
        train = scenario.train.model_copy(update={"holdout": 0.5})
        resolved = replace(self.resolved, scenario=scenario.model_copy(update={"train": train}))
        return replace(self, resolved=resolved)

    def trial(
        self,
        targets: Sequence[str],
        sources: Collection[str],
        seed: int,
        detail: str = "",
        shift: float | None = None,
        **keys: Any,
    ) -> Trial:
        """A run on these sites alone. A harm stays planted only where its site is a source.

        `shift` is the factor of a label shift at each target that has labels.
        """
        base = self.resolved.scenario.model_copy(update=keys)
        harms = [harm for harm in base.harm if harm.site in sources]
        if shift:
            labelled = (site for site in targets if site in self.inventory.scorable)
            harms += [Harm(site=site, kind="label-shift", factor=shift) for site in labelled]
        method = method_class(base.method)
        sites = [site for site in self.resolved.sites if site in sources or site in targets]
        left_out = {*base.exclude, *self.resolved.sites} - {*sites}
        # Other methods' options and permissions go, so that they do not split equal runs.
        own = {
            "options": {method.name: base.options[method.name]},
            "allow": tuple(need for need in base.allow if need in method.needs),
        }
        scenario = base.model_copy(
            update={
                "targets": tuple(targets),
                "exclude": tuple(sorted(left_out)),
                "seed": seed,
                "harm": tuple(harms),
                **({} if issubclass(method, Auto) else own),
                "forecast": False,
                "embedding": False,  # only a run's own report would draw it
            }
        )
        settings = self.filled(scenario, sources).model_dump(
            mode="json", exclude={"engine", "device"}
        )
        identity = json.dumps([settings, self.inventory.stamp, _code(scenario)], sort_keys=True)
        key = _digest(identity)
        return Trial(
            f"{_slug(base.method)}-{_slug(' '.join(targets))}-seed{seed}-{key}",
            f"{base.method}, target {listing(targets, 3)}, seed {seed}{detail and ', '}{detail}",
            Resolved(self.resolved.name, scenario, sites),
        )


class Templates:
    """A scenario under each method and setting asked for. Each data block is read once."""

    def __init__(
        self, source: ScenarioLike, overrides: Mapping[str, Any] | None, methods: Sequence[str] = ()
    ) -> None:
        """`methods` are those that will be asked for, whose options the scenario may hold."""
        self._source, self._overrides = source, dict(overrides or {})
        self._inventories: dict[str, Inventory] = {}
        self.base = resolve(source, overrides, methods)
        self._methods = [self.base.scenario.method, *methods]

    def get(self, method: str, settings: Mapping[str, Any] | None = None) -> Template:
        keys = {**self._overrides, **(settings or {}), "method": method}
        resolved = resolve(self._source, keys, self._methods)
        scenario = resolved.scenario
        read_by = scenario.data, scenario.model.pretrained, scenario.accept
        key = json.dumps([*read_by, scenario.privacy.min_count])
        if key not in self._inventories:
            self._inventories[key] = take_inventory(resolved)
        inventory = self._inventories[key]
        method_class(method).require(inventory.task)
        return Template(resolved, inventory)

    def linear(self) -> list[str]:
        """The name of the linear baseline, unless it would be too large to add unasked."""
        template = self.get(Linear.name, {"participation": {}})
        inputs, labels = template.inventory.inputs, template.inventory.labels
        small = prod(inputs.shape) * labels.outputs <= MOST_RAW_COEFFICIENTS
        scenario = Linear.suit(template.resolved.scenario)
        return [Linear.name] * (small or Linear.suits(scenario, inputs))

    def seeds(self, count: int) -> list[int]:
        if not 1 <= count <= MAX_RUNS:
            raise UserError(f"--seeds: give a number from 1 to {MAX_RUNS:,}, not {count}.")
        return [self.base.scenario.seed + i for i in range(count)]


def check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UserError(
            f"That is {runs:,} runs, over the limit of {MAX_RUNS:,}. Ask for fewer at a time."
        )
