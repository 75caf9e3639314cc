"""Load and describe a scenario's sites, and train nothing.

It starts no engine and, for the default method and encoder, does not import PyTorch.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from fedmdmn.checks import Accepted, Stop, refuse, say_mends
from fedmdmn.clients import describing, site_data
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.core.plan import Plan
from fedmdmn.data.features import Dense, Features
from fedmdmn.data.harm import harm_features, harm_labels
from fedmdmn.data.labels import count_labels, encode, is_labelled, without_rare, without_unknown
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.data.tables.sheet_reader import TabularReader
from fedmdmn.errors import Notice, RunError, UserError
from fedmdmn.models.encoders.families import name_of
from fedmdmn.protocol.replies import Description
from fedmdmn.runs.resolve import Resolved
from fedmdmn.scenario import Scenario
from fedmdmn.server.attendance import enrol_those_present
from fedmdmn.server.enrol import Enrolment
from fedmdmn.values import Json


def described(resolved: Resolved) -> Json:
    scenario, cache = resolved.scenario, RowCache()
    reader = cache.reader(scenario)
    reader.thorough = False
    rows = {s: site_data.read(reader, scenario, s, cache.rows(scenario, s)) for s in resolved.sites}
    sums = {site: describing.described(reader, scenario, site, own) for site, own in rows.items()}
    enrolment = _enrolled(scenario, rows, sums)
    enrolment.refuse_stops()
    for site in enrolment.plan.sites:  # some mistakes show only in preprocessing
        own = rows[site]
        if site in scenario.targets:
            own = without_unknown(own, enrolment.plan.labels)[0]
        else:
            own = without_rare(own, reader.spec.task, describing.open_to_training(own))
        features = _preprocessed(reader, enrolment.plan, site, own)
    _try_model(enrolment.plan, features, chosen=scenario.model.encoder is not None)
    found = enrolment.described()
    said = found["sites"]
    found["sites"] = {s: _as_held(reader, scenario, s, rows[s], said.get(s)) for s in rows}
    return found


def _enrolled(
    scenario: Scenario, rows: Mapping[str, Rows], sums: Mapping[str, Description]
) -> Enrolment:
    """With what the targets would say of their labels, once they had the plan."""
    found = enrol_those_present(_refuse, scenario, sums)
    stops, told = Accepted(scenario.accept).sort(
        Notice(site, *each)
        for site in found.plan.targets
        for each in without_unknown(rows[site], found.plan.labels)[2].items()
    )
    return replace(found, stops=[*found.stops, *stops], notices=[*found.notices, *told])


def _as_held(
    reader: Reader[Any], scenario: Scenario, site: str, rows: Rows, said: Json | None
) -> Json:
    """A site's entry with the small counts that it would not send, since `check` is read there."""
    if said is None:
        role = "target" if site in scenario.targets else "source"
        said = {"role": role, "classes": None, "missing": {}, "sits_out": True}
        said |= {"rows": len(rows), "labelled": 0, "generated": site in reader.generated()}
    if rows.least == 1:
        return said
    task, bare = reader.spec.task, replace(rows, labels=None, least=1)
    said |= {"labelled": int(is_labelled(rows, task).sum())}
    if said["classes"]:
        counts = count_labels(site, rows, task)
        said["classes"] = {name: counts[name] for name in said["classes"]}
        said["labelled"] -= sum(n for name, n in counts.items() if name not in said["classes"])
    if isinstance(reader, TabularReader):
        said["missing"] = {name: n for name, n in reader.summarise(site, bare).missing.items() if n}
    return said


def check_each(scenarios: Iterable[Resolved]) -> None:
    """Refuse many runs at once for the stops of any, and say their mends. Sites are read once."""
    cache, stops, told = RowCache(), dict[str | None, Stop](), list[Notice]()
    described: dict[tuple[str, bool, str], Description] = {}
    for resolved in scenarios:
        scenario = resolved.scenario.model_copy(update={"harm": (), "method": "fedavg"})
        reader, rows, sums = cache.reader(scenario), {}, {}
        reader.thorough = False
        for site in resolved.sites:
            key = site, site in scenario.targets, str((scenario.data, scenario.accept))
            if key not in described or site in scenario.targets:
                rows[site] = site_data.read(reader, scenario, site, cache.rows(scenario, site))
                described[key] = describing.described(reader, scenario, site, rows[site])
            sums[site] = described[key]
        with suppress(UserError):  # which fails that run alone, and the others go on
            enrolment = _enrolled(scenario, rows, sums)
            stops = {stop.entry: stop for stop in enrolment.stops} | stops
            told += enrolment.notices
    refuse(stops.values())
    say_mends(told)


def _refuse(site: str, what: str) -> RunError:
    return RunError(f'site "{site}": {what}')


def _preprocessed(reader: Reader[Any], plan: Plan, site: str, rows: Rows) -> Features:
    y, index = encode(rows, plan.labels), np.arange(len(rows))
    features = reader.transform(site, replace(rows, labels=None), plan.inputs)
    for harm in plan.scenario.harm:
        if harm.site == site:
            features = harm_features(harm, features, plan.scenario.seed)
            y, index = harm_labels(harm, y, index, plan.labels, plan.scenario.seed)
    return features


def _try_model(plan: Plan, features: Features, chosen: bool) -> None:
    """Build the network if the user has `chosen` it, since a default one always suits."""
    model = plan.scenario.model
    if plan.scenario.device == "cuda":
        from fedmdmn.clients.site_fit import device_for

        device_for("cuda", 0)
    if model.pretrained and model.freeze == "all" and plan.inputs.modality == "image":
        name_of(plan.inputs, model)
    elif chosen or model.pretrained:
        plan.network().through_stem(Dense(features.take(np.arange(1)).numpy()))
