"""What a finished model would score at a target that handed over a few labels, as to `adapt`."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fedmdmn.clients import scoring
from fedmdmn.clients.site_fit import SiteFit
from fedmdmn.core.exchange import Inbox, record
from fedmdmn.data.features import Features, Index
from fedmdmn.data.labels import is_labelled
from fedmdmn.forecast import teaching
from fedmdmn.forecast.implied import Belief
from fedmdmn.forecast.labelled import Sample
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.methods import method_class
from fedmdmn.models.predictor import BlendPredictor, Tensors
from fedmdmn.protocol.replies import Reply
from fedmdmn.seeds import seed_of
from fedmdmn.tasks.incidence import BASELINE, relevelled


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
        rows, group = site.training[index], answers.rows.group
        sample = Sample(index, answers.y[rows], labels if group is None else len({*group[rows]}))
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
    before = predictor.outputs(features, np.arange(len(features)))
    belief, prior = Belief.calibrated(task, before, spread), TrackRecord().prior()
    if method_class(fit.plan.scenario.method).self_trains:  # which may be far too sure of itself
        prior = replace(prior, slope=1)
    change = sample.recalibration(task, belief, prior)
    taught = Inbox(
        predictor.recalibrated(change.slope / (1 if task.has_noise else spread), change.offsets)
    )
    taught.predictor = inbox.predictor
    taught |= teaching.last_layer(task, fit.predictor(taught), features, sample, belief.noise)
    if horizon := task.labels.horizon:
        after = fit.predictor(taught).outputs(features, sample.index)
        taught[BASELINE] = relevelled(
            taught[BASELINE], sample.y, before[sample.index], after, horizon
        )
    return taught
