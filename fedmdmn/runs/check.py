"""Load and describe a scenario's sites, and train nothing.

It starts no engine and, for the default method and encoder, does not import PyTorch.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fedmdmn.clients import site_data
from fedmdmn.clients.row_cache import RowCache
from fedmdmn.core.plan import Plan
from fedmdmn.data.features import Dense, Features
from fedmdmn.data.harm import harm_features, harm_labels
from fedmdmn.data.labels import encode, wild_label, without_unknown
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import Notice, RunError
from fedmdmn.methods import method_class
from fedmdmn.models.encoders.families import name_of
from fedmdmn.runs.resolve import Resolved
from fedmdmn.server.enrol import enrol
from fedmdmn.values import Json


def described(resolved: Resolved) -> Json:
    scenario, cache = resolved.scenario, RowCache()
    reader = cache.reader(scenario)
    reader.thorough = False
    rows = {s: site_data.read(reader, scenario, s, cache.rows(scenario, s)) for s in resolved.sites}
    sums = {site: site_data.describe(reader, scenario, site, own) for site, own in rows.items()}
    enrolment = enrol(_refuse, method_class(scenario.method), scenario, sums, ())
    for site, own in rows.items():  # some mistakes show only in preprocessing
        warnings = wild_label(own)
        if site in scenario.targets:
            own, _, unknown = without_unknown(own, enrolment.plan.labels)
            warnings |= unknown
        enrolment.notices.extend(Notice(site, *told) for told in warnings.items())
        features = _preprocessed(reader, enrolment.plan, site, own)
    _try_model(enrolment.plan, features, chosen=scenario.model.encoder is not None)
    return enrolment.described()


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
        from fedmdmn.clients.node import device_for

        device_for("cuda", 0)
    if model.pretrained and model.freeze == "all" and plan.inputs.modality == "image":
        name_of(plan.inputs, model)
    elif chosen or model.pretrained:
        plan.network().through_stem(Dense(features.take(np.arange(1)).numpy()))
