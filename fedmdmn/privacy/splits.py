"""Parts of a site's rows such that neither a part nor the whole less a part is a few patients."""

import numpy as np

from fedmdmn.privacy.counts import Mask, Patients
from fedmdmn.values import Ints

_MOST_ASIDE = 1 / 3


def safely_aside(aside: Mask, outcomes: Ints, patients: Patients, spare: Ints) -> Mask:
    """Mend a choice of rows to set aside from training: it is of enough patients, or of none.

    It grows by the first `spare` rows. An outcome that would be left too rare is not set aside.
    """
    everyone = np.ones_like(aside)
    if patients.few(aside) and patients.least <= _MOST_ASIDE * patients.count(everyone):
        aside = patients.whole(patients.topped_up(aside, spare))
    rare = patients.holders(outcomes, ~aside, int(outcomes.max()) + 1) < patients.least
    aside = aside & ~patients.whole(rare[outcomes])
    return ~everyone if patients.few(aside) else aside


def safely_kept(kept: Mask, outcomes: Ints, patients: Patients) -> Mask:
    """Mend a resample: it keeps enough of each outcome, and drops enough patients or none."""
    for own in (outcomes == outcome for outcome in np.unique(outcomes)):
        kept = kept | patients.whole(patients.topped_up(kept & own, np.flatnonzero(own)))
    return np.ones_like(kept) if patients.few(~kept) or not kept.any() else kept


def safely_summed(kept: Mask, held: Mask, patients: Patients, many: Patients) -> Mask:
    """Narrow a choice of rows whose products are to be sent, beside those of all the rows.

    The rows kept, and the rest, are each none or `many`, and neither has a value of a few patients.
    `held` is (values, rows): which rows have each.
    """
    if kept.all() or many.few(kept):
        return kept & (not many.few(kept))
    held = held[[patients.count(own) >= patients.least for own in held]]
    while True:
        before, kept = kept, ~many.whole(many.topped_up(~kept, np.flatnonzero(kept)))
        sides = np.minimum(held[:, kept].sum(axis=1), held[:, ~kept].sum(axis=1))
        for own in held if patients.group is not None else held[sides < patients.least]:
            kept &= ~patients.topped_up(own & ~kept, np.flatnonzero(own & kept))
            kept &= ~(own & patients.few(own & kept))
        if many.few(kept):
            return np.zeros_like(kept)
        if np.array_equal(before, kept):
            return kept
