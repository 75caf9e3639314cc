"""Turn a finished run into `result.json`."""

from collections.abc import Mapping
from importlib.metadata import version

from pydantic import ValidationError
from torch import Tensor

from fedmdmn.core.plan import Plan
from fedmdmn.data.outcome import outcome_words
from fedmdmn.diagnostics.distances import Distances
from fedmdmn.diagnostics.trained_weights import trained_weights
from fedmdmn.diagnostics.warnings import far_targets, no_better_than_trivial, one_class, worsening
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.results.record import FORMAT, BySite
from fedmdmn.results.run import RunResult, Spent
from fedmdmn.results.sites import Bound, SiteScores, Target
from fedmdmn.scenario import Scenario
from fedmdmn.server.fit import Fit
from fedmdmn.tasks.task import Task
from fedmdmn.values import Json


def _by_name(matrix: Tensor, sites: tuple[str, ...]) -> dict[str, dict[str, float]]:
    """Empty for a lone site."""
    return {
        site: {other: round(v, 6) for other, v in zip(sites, row, strict=True) if other != site}
        for site, row in zip(sites, matrix.tolist(), strict=True)
        if len(sites) > 1
    }


def bound_terms(
    task: Task, weights: BySite, distances: BySite, sources: Mapping[str, SiteScores]
) -> Bound:
    errors = {s: e for s, own in sources.items() if (e := task.error(own.scores)) is not None}

    def mean(values: BySite) -> float | None:
        total = sum(weights[site] for site in values)
        return sum(weights[site] * values[site] for site in values) / total if total else None

    return Bound(source_error=mean(errors), distance=mean({s: distances[s] for s in sources}))


def sat_out(plan: Plan, rows: int) -> Target:
    """The entry of a target with too few patients. `rows` is 0 if its predictions are elsewhere."""
    names = [score.name for score in plan.task.scores]
    why = dict.fromkeys(names, f"{WITHHELD}, since the site has too few patients.")
    entry = Target(n=rows, scored=0, undefined=why, sits_out=True)
    return entry.model_copy(update=dict.fromkeys(names))


def head_of(fit: Fit, asked: Scenario) -> Json:
    """What every run's result says of its settings, its sites and what they sent."""
    plan = fit.plan
    return plan.labels.decision | {
        "format": FORMAT,
        "version": version("fedmdmn"),
        "method": asked.method,
        "uses": fit.uses,
        "seed": asked.seed,
        "task": plan.labels.task,
        "classes": list(plan.labels.classes),
        "outcome": outcome_words(asked.data, plan.labels),
        "sites": list(plan.sites),
        "generated": fit.enrolment.generated,
        "sent": {site: dict(fit.channel.sent[site]) for site in plan.sites},
        "traffic": fit.server.usage.traffic,
        "devices": sorted(fit.devices),
        "precision": asked.train.precision,
    }


def result_of(fit: Fit, scores: Mapping[str, Json], curve: list[Json]) -> RunResult:
    """`scores` are the sites' replies, and `curve` the lines of `metrics.jsonl` that validate."""
    plan, server, method = fit.plan, fit.server, fit.method
    scenario, survey = plan.scenario, Distances.at(server)
    distances, weights = (_by_name(m, plan.sites) for m in (survey.values, survey.weights()))
    sources = {site: SiteScores(**scores[site]) for site in plan.sources}
    targets = {site: Target(**scores[site]) for site in plan.targets}
    shares = server.source_weights().tolist()
    taught = {site: entry for site, entry in sources.items() if shares[plan.index[site]]}
    kind, trained = trained_weights(server.framework, server.source_weights(), plan)
    notices = [*server.notices, *far_targets(plan, survey)]
    if method.adapts or server.usage.asks_targets:
        notices += worsening(plan, curve, targets)
    for target, entry in targets.items():
        entry.bound = bound_terms(plan.task, weights[target], distances[target], taught)
        notices += one_class(plan, target, entry)
        notices += no_better_than_trivial(plan.task, target, entry)
    result = RunResult(
        **head_of(fit, scenario),
        reference=method.reference,
        rounds=fit.done,
        targets=targets,
        sources=sources,
        every_row=plan.every_row,
        matching_weights=weights,
        distances=distances,
        distance_errors=_by_name(survey.errors, plan.sites),
        noise_floors=_by_name(survey.floors, plan.sites),
        trained_weights={
            target: {site: round(w, 6) for site, w in zip(plan.sources, row, strict=True)}
            for target, row in zip(plan.targets, trained.tolist(), strict=True)
        },
        trained_by=kind,
        source_weights={site: round(shares[plan.index[site]], 6) for site in plan.sources},
        own_models=[site for site in plan.targets if site in fit.model.own],
        warnings=notices,
        exchanges=server.channel.exchanges + 1,  # the sites are yet to drop their checkpoints
        privacy=Spent(**scenario.privacy.model_dump() | {"masks": bool(scenario.privacy.masks)}),
        stacked=bool(scenario.train.stacked),
        seconds={},
    )
    try:
        return RunResult(**server.findings | result.model_dump(exclude_unset=True))
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise server.mistake(
            f'it records "{key}", which means something else in result.json. Rename it.'
        ) from error
