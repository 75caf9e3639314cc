"""Whether the labels that `adapt` is given can be a fair sample of the new site's."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata

from fedmdmn.checks import Stop, stop
from fedmdmn.data.reader import Rows
from fedmdmn.data.units import Multiple, figure, units_stop
from fedmdmn.errors import Notice, listing
from fedmdmn.forecast.labelled import Sample
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Floats

_FALSE_ALARM = 0.005
_BETWEEN = 1.0
"""How much a new site is taken to differ from the run's in the log odds of a class."""
_LEAST_FACTOR, _MANY = 5, 3


def unknown_classes(
    site: str, rows: Rows, unknown: NDArray[np.bool_], known: int, labels: Labels
) -> Iterator[Notice]:
    """Of the rows whose label is no class of the run. Many leave the rest a biased sample."""
    if not (count := int(unknown.sum())):
        return
    where, classes = rows.where(int(unknown.argmax())), listing(labels.classes)
    if count >= _MANY and count > known / 10:
        how = f"{count:,} are none of the run's classes, {classes} ({where} is the first)"
        yield stop("odd-labels", site, [site], how=how)
    else:
        message = (
            f"{where}: its label is no class of the run, so it is not used ({count:,} such rows). "
            f"Classes: {classes}."
        )
        yield Notice(site, "unknown-class", message)


def label_stops(
    site: str, name: str, sample: Sample, predicted: Floats, labels: Labels
) -> Iterator[Stop]:
    """`predicted` is what the run's model gives all the site's rows, and `name` the label's."""
    if labels.classes:
        hows = [*_picked(sample, predicted, labels), *_reversed(sample, predicted, labels)]
        yield from (stop("odd-labels", site, [site], how=how) for how in hows[:1])
    elif labels.task == "regression" and len(sample.y) >= 3:
        values = sample.y.astype(float) * labels.scale + labels.mean
        here, usual = (float(np.median(np.abs(v))) for v in (values, predicted[sample.index]))
        far = abs(np.median(values - predicted[sample.index])) > labels.scale
        if not np.ptp(values) and len(values) >= 10:
            yield stop("odd-labels", site, [site], how=f"all are {figure(values[0])}")
        elif (
            far
            and here
            and usual > labels.scale / 2
            and abs(np.log(here / usual)) > np.log(_LEAST_FACTOR)
        ):
            multiple = Multiple(here, usual, doubt=0.25, sure=True)
            yield units_stop(name, {site: multiple}, ["the run's sites"], new=True)


def _picked(sample: Sample, predicted: Floats, labels: Labels) -> Iterator[str]:
    """Of labels that are all of one class, as when only the events were written down."""
    if len(found := np.unique(sample.y)) > 1:
        return
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    odds = logit(predicted[:: max(1, len(predicted) // 2000), found[0]].clip(1e-4, 1 - 1e-4))
    shares = expit(odds + _BETWEEN * nodes[:, None]).mean(axis=1)
    if weights @ shares**sample.independent / weights.sum() < _FALSE_ALARM:
        yield (
            f'all {len(sample.y):,} are "{labels.classes[found[0]]}", which the model expects for '
            f"{predicted[:, found[0]].mean():.0%} of the rows"
        )


def _reversed(sample: Sample, predicted: Floats, labels: Labels) -> Iterator[str]:
    """Of two classes that the model ranks the wrong way round, beyond chance (Mann and Whitney)."""
    second = sample.y == 1
    if len(labels.classes) != 2 or not (pairs := int(second.sum()) * int((~second).sum())):
        return
    ranks = rankdata(predicted[sample.index, 1])
    auc = (ranks[second].sum() - second.sum() * (second.sum() + 1) / 2) / pairs
    error = np.sqrt((len(ranks) + 1) / (12 * pairs) * len(ranks) / sample.independent)
    if auc < min(0.4, 0.5 + ndtri(_FALSE_ALARM) * error):
        yield '"{}" and "{}" seem to be swapped (AUC {:.2f})'.format(*labels.classes, auc)
