"""Whether the risks of an event by a horizon are of the right size."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.privacy.counts import Patients
from fedmdmn.privacy.tables import merged
from fedmdmn.tasks.incidence import outcomes_by, struck_by
from fedmdmn.tasks.intervals import Estimate, share_of_estimates
from fedmdmn.tasks.risks import MOST_BINS, bin_entry, bins_of
from fedmdmn.values import Floats, Ints, Json

NAMES = ("brier", "observed_expected")
TOO_SHORT = "no row was followed up to the horizon."


def sizes(y: NDArray[Any], risk: Floats, horizon: float, group: Ints) -> dict[str, Estimate | str]:
    """The Brier score, and the Aalen-Johansen estimate over the mean risk."""
    if (outcomes := outcomes_by(y, horizon)) is None:
        return dict.fromkeys(NAMES, TOO_SHORT)
    brier = share_of_estimates(outcomes * (1 - 2 * risk) + risk**2, group)
    if not risk.any():
        return {"brier": brier, "observed_expected": "every predicted risk is 0."}
    observed = share_of_estimates(outcomes, group)
    return {"brier": brier, "observed_expected": observed.over(float(risk.mean()))}


def binned(
    y: NDArray[Any], risk: Floats, horizon: float, group: Ints, patients: Patients
) -> Ints | None:
    """Number the rows by risk, so that no bin has a few events, before the horizon or after."""
    if (bins := bins_of(risk, group, MOST_BINS)) is None:
        return None
    early = struck_by(y, horizon)
    return merged(merged(bins, early, patients), (y[:, 1] > 0) & ~early, patients)


def calibration(
    y: NDArray[Any], risk: Floats, horizon: float, group: Ints, bins: Ints
) -> list[Json]:
    """For each bin that was followed to the horizon: its rows, mean risk and incidence."""
    found = []
    for inside in (bins == number for number in np.unique(bins)):
        if (outcomes := outcomes_by(y[inside], horizon)) is not None:
            observed = share_of_estimates(
                outcomes, np.unique(group[inside], return_inverse=True)[1]
            )
            found.append(bin_entry(risk[inside], observed))
    return found
