"""What a finished model would score at a target that handed over a few labels, as to `adapt`."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fedmdmn.clients import scoring
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, record
from fedmdmn.data.features import Features, Index
from fedmdmn.data.labels import is_labelled
from fedmdmn.forecast import teaching
from fedmdmn.forecast.labelled import Sample
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.methods import method_class
from fedmdmn.models.predictor import BlendPredictor, Tensors
from fedmdmn.protocol.replies import Reply
from fedmdmn.seeds import seed_of


class Lesson(Reply):
    """The reply to `lesson`. It is empty if the target has too few labels to spare."""

    scores: dict[str, float | None]


@dataclass(frozen=True)
class _Some:
    """Some rows of a site's, numbered from 0."""

    features: Features
    rows: Index

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Index) -> Tensor:
        return self.features.take(self.rows[index])


@record("scores")
def lesson(fit: SiteFit, inbox: Inbox, labels: int, spread: float) -> Lesson:
    """At a target. The labels are of rows that are not scored, and more of them include fewer."""
    site, answers, plan = fit.site, fit.answers, fit.plan
    labelled = np.flatnonzero(is_labelled(answers.rows, plan.labels.task)[site.training])
    if answers.seen_in_training or len(labelled) < labels:
        return Lesson(scores={})
    rng = np.random.default_rng(seed_of(plan.scenario.seed, "lessons", site.name))
    index = rng.permutation(labelled)[:labels]
    if labels:
        rows = site.training[index]
        sample = Sample(index, answers.y[rows], answers.rows.patients.headcount(rows))
        inbox.update(_taught(fit, inbox, _Some(site.features, site.training), sample, spread))
    entry = dict(scoring.score(fit, inbox, keep=False))
    return Lesson(scores={score.name: entry[score.name] for score in plan.task.scores})


def _taught(
    fit: SiteFit, inbox: Inbox, features: Features, sample: Sample, spread: float
) -> Tensors:
    """A blend's own means; or else a recalibration, and a new last layer if that is better."""
    task, predictor = fit.plan.task, fit.predictor(inbox)
    if isinstance(predictor, BlendPredictor) and predictor.finds_means:
        return predictor.taught(features, sample.index, sample.y)
    self_trained = method_class(fit.plan.scenario.method).self_trains
    basis = TrackRecord(spread=spread)
    return teaching.refit(task, predictor, features, sample, basis, self_trained).tensors
