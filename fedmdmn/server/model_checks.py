"""Before training: whether the network suits the sites, and can be copied among them."""

from collections.abc import Mapping

import numpy as np

from fedmdmn.checks import stop
from fedmdmn.core.plan import Plan
from fedmdmn.errors import Notice, UserError
from fedmdmn.values import Json

LOPSIDED = 0.3
"""The share of a source's rows that must change class to give it the usual mix."""


def checked(plan: Plan, counts: Mapping[str, Json]) -> tuple[Plan, list[Notice]]:
    """Refuse a network that cannot be trained faithfully, and warn of one that may mislead.

    `counts` are the sources' sums of labels. The plan gains the signature of a user's frozen
    weights, by the seed that built them.
    """
    model = plan.scenario.model
    notices, normalised = [], model.batch_norm and model.encoder in ("mlp", "cnn", "conv1d")
    if ":" in (model.encoder or ""):
        network = plan.network()
        findings, normalised = network.findings, network.normalises_by_batch()
        if findings.fault:
            raise UserError(f'model.encoder: "{model.encoder}" {findings.fault}')
        if (fixed := network.fixed_signature())[1]:
            steps = plan.inputs.preprocessing | {"fixed": {str(plan.card().seed): list(fixed)}}
            inputs = plan.inputs.model_copy(update={"preprocessing": steps})
            plan = plan.model_copy(update={"inputs": inputs})
        if findings.doubt:
            message = f'model.encoder: "{model.encoder}" {findings.doubt}'
            notices.append(Notice(None, "unsteady-encoder", message))
    if normalised and plan.labels.classes and (odd := _lopsided(counts)):
        notices.append(stop("batch-norm", str(plan.scenario.data.get("label") or "label"), odd))
    return plan, notices


def _lopsided(counts: Mapping[str, Json]) -> list[str]:
    classes = sorted({name for own in counts.values() for name in own})
    table = np.array([[own.get(name, 0) for name in classes] for own in counts.values()])
    shares = table / table.sum(axis=1, keepdims=True)
    apart = np.abs(shares - shares.mean(axis=0)).sum(axis=1) / 2
    return [site for site, far in zip(counts, apart >= LOPSIDED, strict=True) if far]
