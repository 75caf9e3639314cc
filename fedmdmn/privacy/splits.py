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
