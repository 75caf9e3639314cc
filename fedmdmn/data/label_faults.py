"""At a site: the labels that clearly are none. Their rows count as unlabelled."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.checks import Accepted, Finding, notices
from fedmdmn.data.outliers import SHARED, missing_codes, slips
from fedmdmn.errors import Notice
from fedmdmn.names import fold

_NO_LABEL = re.compile(
    r"unk(nown|own)?|unclear|don'?t know|refused"
    r"|missing|pending|tb[cd]|n[./ ]?[adk]\.?|unlabell?ed|no (data|label|info\w*)"
    r"|not (known|recorded|available|assessed|done|reported|stated)|lost to follow[ -]?up|ltfu"
    r"|unbekannt|inconnue?|desconocid[oa]|onbekend|[-?]+|-99|-?9{3,}"
)
_MOST_CLASSES = 20
"""Among more, `unknown` and 999 may well be classes, as in a set of spoken commands."""


def _no_labels(labels: NDArray[Any]) -> tuple[str, NDArray[np.bool_]]:
    """The kind of fault that these labels can have, and the rows that have it."""
    if labels.dtype.kind != "f":
        names, place = np.unique(labels, return_inverse=True)
        none = np.array([bool(_NO_LABEL.fullmatch(fold(name))) for name in names], bool)
        # Beside a single other class, as `found` is beside `missing`, it is a class itself.
        among = 2 <= (~none & (names != "")).sum() <= _MOST_CLASSES
        unknown = np.array([fold(name) == "unknown" for name in names], bool)
        lone = (~none & (names != "")).sum() == 1 and "known" not in map(fold, names)
        return "unknown-label", (none & (among | (unknown & lone)))[place]
    values = labels if labels.ndim == 1 else labels[:, 0]
    known = values[~np.isnan(values)]
    clear = missing_codes(known).clear if len(known) else []
    codes = [code for code in clear if code < 0 or (known == code).sum() >= SHARED]
    # Only the order of times matters, so a long one does no harm.
    far = slips(known[~np.isin(known, codes)]) if labels.ndim == 1 else known[:0]
    return "wild-label", np.isin(values, [*codes, *far])


def without_faults(
    labels: NDArray[Any],
    where: Callable[[int], str],
    site: str | None,
    name: str,
    accepted: Accepted,
) -> tuple[NDArray[Any], list[Notice]]:
    """One site's labels without such ones, and a notice if it had any. `name` is their column's."""
    kind, none = _no_labels(labels)
    if not none.any() or accepted.has(kind, site or "") or accepted.has(kind, name):
        return labels, []
    first, kept = int(none.argmax()), labels.copy()
    kept[none] = np.nan if labels.dtype.kind == "f" else ""
    detail = f"{where(first)}: {np.ravel(labels[first])[0]!s:.40} at {site}"
    detail += f", and {none.sum() - 1:,} more" * bool(none.sum() > 1)
    return kept, notices([Finding(kind, name, detail, site, mended=True)])
