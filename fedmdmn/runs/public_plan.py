"""The plan with which a run under `privacy.epsilon` begins. No site is asked anything for it."""

from collections.abc import Iterator, Sequence

from fedmdmn.core.defaults import filled, with_defaults
from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.data.tables import public
from fedmdmn.data.tables.reader import TableReader
from fedmdmn.data.tables.spec import TableSpec
from fedmdmn.errors import UserError
from fedmdmn.scenario import Scenario
from fedmdmn.tasks.task import with_decision

SUPPORTED = {"auto": "linear", "linear": "linear", "fedavg": "fedavg"}
"""What is trained for each method that may be named."""
ROUNDS, WIDTH = 30, 16
"""Every value of the model takes noise, so the network is narrow."""


def public_plan(scenario: Scenario, sites: Sequence[str]) -> Plan:
    """Raises `UserError` for whatever the run could not account for."""
    if scenario.method not in SUPPORTED:
        raise UserError(
            f"method: {scenario.method} cannot run under privacy.epsilon, since what it sends is "
            "not accounted for. Use auto, linear or fedavg."
        )
    if not isinstance(reader := open_reader(scenario.data), TableReader):
        raise UserError("privacy.epsilon: it needs a table, with a data.codebook.")
    layout = reader.layout
    for key, why in _unaccounted(scenario, layout):
        raise UserError(f"{key}: not under privacy.epsilon, since {why}. Remove one of the two.")
    inputs = public.inputs_of(layout, sites)
    labels = with_decision(public.labels_of(layout), scenario.positive, scenario.threshold)
    model = filled(scenario.model, width=WIDTH, dropout=0.0, view="plain")
    trained = scenario.model_copy(update={"method": SUPPORTED[scenario.method], "model": model})
    return Plan(
        scenario=with_defaults(filled(trained, rounds=ROUNDS), inputs, [1], labels.outputs),
        sites=tuple(sites),
        rows=(1,) * len(sites),
        inputs=inputs,
        labels=labels,
    )


def _unaccounted(scenario: Scenario, layout: TableSpec) -> Iterator[tuple[str, str]]:
    model = scenario.model
    if layout.task == "survival":
        yield "data.task: survival", "Cox's likelihood sets each patient against the others"
    if layout.scaling == "site":
        yield "data.scaling: site", "each site's own scaling would be too noisy to use"
    if layout.splines:
        yield "data.splines", "their inputs have no public range"
    if model.batch_norm:
        yield "model.batch_norm", "it mixes patients' rows"
    if model.pretrained or model.encoder not in (None, "mlp"):
        yield "model.encoder", "only the built-in mlp is known to take each row alone"
    if scenario.embedding:
        yield "embedding", "it takes row features out of the sites"
    if scenario.harm:
        yield "harm", "it changes each row according to the others"
    if scenario.train.server_optimiser != "average":
        yield "train.server_optimiser", "such a run has a server step of its own"
    if not scenario.participation.full:
        yield "participation", "every source takes part in every step"
