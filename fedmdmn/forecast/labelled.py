"""A few of a site's labels recalibrate the model, and narrow its forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedmdmn.data.features import Index
from fedmdmn.forecast.implied import Belief, Implied, implied
from fedmdmn.forecast.ranges import Link, expected
from fedmdmn.forecast.recalibration import Prior, Recalibration, recalibrated
from fedmdmn.forecast.track_record import TrackRecord
from fedmdmn.results.sites import Forecast
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats

FEWEST_FOR_A_RANGE = 20
"""With fewer labels a score's error is too far from normal for them to bear out a range alone."""


@dataclass(frozen=True)
class Sample:
    """The rows that have labels. They are taken to be drawn at random from the site's."""

    index: Index
    y: NDArray[Any]
    independent: int
    """How many groups, such as patients, they come from."""

    def recalibration(self, task: Task, belief: Belief, prior: Prior) -> Recalibration:
        y, centre = torch.from_numpy(self.y), belief.outputs.mean(dim=0)
        # Rows of one group are counted as one, which is the same as a narrower prior.
        fewer = (self.independent / len(self.index)) ** 0.5
        prior = Prior(prior.offset * fewer, prior.slope * fewer)
        return recalibrated(task, belief.of(self.index), y, centre, prior)


def narrowed(
    task: Task,
    basis: TrackRecord,
    blind: dict[str, Implied],
    before: Floats,
    final: Floats,
    after: Belief,
    sample: Sample,
) -> dict[str, Forecast]:
    """The forecast for the `final` predictions, at a site whose labels are believed as `after`.

    The forecast from `blind`, which is for the predictions `before`, is the prior. Their score on
    the sample updates it, and it then moves by what the `final` ones are expected to gain. It is
    for the site's patients at large, so labelling every row does not close its range.
    """
    rows, labels = len(before), len(sample.index)
    measured = task.measure(sample.y, before[sample.index])
    intervals = task.intervals(sample.y, before[sample.index], None)
    whole, gained = implied(task, after, before), implied(task, after, final)
    part = implied(task, after.of(sample.index), before[sample.index])
    found = basis.forecast(task, rows, blind)
    for score in task.foreseen:
        name, link, few = score.name, Link(score, rows), Link(score, labels)
        if not all(name in each for each in (blind, whole, gained)):
            continue
        mixture = expected(link, blind[name], basis.rehearsals)
        if seen := name in part and bool(np.isfinite(measured[name])):
            # The sample's rows may be easier or harder than the rest, and the model knows how much.
            error = few.surprise(measured[name], part[name])
            variance = few.variance(part[name]) * labels / sample.independent
            if name in intervals:
                plain = few.error(measured[name], intervals[name], part[name]) ** 2
                variance += max(plain - variance, 0) * labels / rows
            mixture = mixture.given(link.of(whole[name].mean) + error, variance)
        mixture = mixture.moved(link.of(gained[name].mean) - link.of(whole[name].mean))
        found[name] = basis.entry(link, mixture, seen and labels >= FEWEST_FOR_A_RANGE)
    return found
