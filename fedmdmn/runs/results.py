"""Turn a finished run into `result.json`."""

from dataclasses import asdict
from importlib.metadata import version

from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.diagnostics.trained_weights import trained_weights
from fedmdmn.diagnostics.warnings import far_targets, no_better_than_trivial, one_class, worsening
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.server.fit import Fit
from fedmdmn.tasks.task import Task
from fedmdmn.values import Json

FORMAT = 1


def _by_name(matrix: Tensor, sites: tuple[str, ...]) -> dict[str, dict[str, float]]:
    return {
        site: {other: round(v, 6) for other, v in zip(sites, row, strict=True) if other != site}
        for site, row in zip(sites, matrix.tolist(), strict=True)
    }


def _trained(fit: Fit) -> Json:
    plan = fit.plan
    kind, weights = trained_weights(fit.server.framework, fit.server.source_weights(), plan)
    rows = ([round(weight, 6) for weight in row] for row in weights.tolist())
    named = (dict(zip(plan.sources, row, strict=True)) for row in rows)
    return {"trained_weights": dict(zip(plan.targets, named, strict=True)), "trained_by": kind}


def bound_terms(task: Task, weights: Json, distances: Json, sources: Json) -> Json:
    """The two terms of the paper's bound on a target's error that can be estimated."""
    errors = {site: e for site, entry in sources.items() if (e := task.error(entry)) is not None}

    def mean(values: Json) -> float | None:
        total = sum(weights[site] for site in values)
        return sum(weights[site] * values[site] for site in values) / total if total else None

    return {"source_error": mean(errors), "distance": mean({s: distances[s] for s in sources})}


def sat_out(plan: Plan, rows: int) -> Json:
    """The entry of a target with too few patients. `rows` is 0 if its predictions are elsewhere."""
    names = [score.name for score in plan.task.scores]
    why = dict.fromkeys(names, f"{WITHHELD}, since the site has too few patients.")
    return {"n": rows, "scored": 0, **dict.fromkeys(names), "undefined": why, "sits_out": True}


def result_of(fit: Fit, scores: Json, curve: list[Json]) -> Json:
    plan, server, method = fit.plan, fit.server, fit.method
    scenario, survey = plan.scenario, Distances.at(server)
    distances, weights = (_by_name(m, plan.sites) for m in (survey.values, survey.weights()))
    sources = {site: scores[site] for site in plan.sources}
    shares = server.source_weights().tolist()
    taught = {site: entry for site, entry in sources.items() if shares[plan.index[site]]}
    notices = [*server.notices, *far_targets(plan, survey)]
    if method.adapts:
        notices += worsening(plan, curve, scores)
    for target in plan.targets:
        notices += one_class(plan, target, scores[target])
        notices += no_better_than_trivial(plan.task, target, scores[target])
    return {
        "format": FORMAT,
        "version": version("fedmdmn"),
        "method": scenario.method,
        "reference": method.reference,
        "seed": scenario.seed,
        "rounds": fit.done,
        "task": plan.labels.task,
        "classes": list(plan.labels.classes),
        **plan.labels.decision,
        "sites": list(plan.sites),
        "generated": fit.enrolment.generated,
        "targets": {
            t: scores[t] | {"bound": bound_terms(plan.task, weights[t], distances[t], taught)}
            for t in plan.targets
        },
        "sources": sources,
        "matching_weights": weights,
        "distances": distances,
        "distance_errors": _by_name(survey.errors, plan.sites),
        "noise_floors": _by_name(survey.floors, plan.sites),
        **_trained(fit),
        "source_weights": {site: round(shares[plan.index[site]], 6) for site in plan.sources},
        **server.findings,
        "warnings": [asdict(notice) for notice in notices],
        "sent": {site: dict(server.channel.sent[site]) for site in plan.sites},
        "exchanges": server.channel.exchanges + 1,  # the sites are yet to drop their checkpoints
        "privacy": scenario.privacy.model_dump() | {"masks": bool(scenario.privacy.masks)},
        "devices": sorted(fit.devices),
        "precision": scenario.train.precision,
        "stacked": scenario.train.stacked,
    }
