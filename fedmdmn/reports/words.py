"""Names and numbers as a reader sees them."""

import re
from collections.abc import Iterable, Iterator

from fedmdmn.results.comparison import Comparison
from fedmdmn.results.record import Interval
from fedmdmn.results.study import Study
from fedmdmn.tasks import score_named

VERDICTS = {"harmful": "harms", "unclear": "cannot tell", "helpful": "helps"}
"""By the word that a study stores."""
CALIBRATION = {"brier": "Brier", "calibration_slope": "slope", "observed_expected": "O/E"}
"""The scores that stand beside the leading one where there are two classes, and their headings."""
CALIBRATED = "A lower Brier score is better. Calibrated risks have a slope and an O/E of 1."
LABEL_SHIFT = (
    "Rows of the target are dropped, so that the odds of its last class against its first (or of "
    "an event, or of a value above the median) are multiplied by the factor. Each method is "
    "fitted afresh to the same rows. A stronger shift leaves fewer rows to score."
)
DOSES = {
    "strength": "the strength of {kind} at {site}",
    "sources": "the number of sources with {kind}",
}

# What XML forbids, and what would break a line or reverse the text around it.
_UNSHOWABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Spell out control characters, as Python does."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def short(name: str, most: int = 24) -> str:
    """A name for a figure. A long one keeps both ends, where names tend to differ."""
    name = visible(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def joined(names: Iterable[str], most: int = 8) -> str:
    """`a, b and c`, cutting a long list short."""
    names = list(names)
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def amount(value: float) -> str:
    """Three significant figures, and no exponent for large values."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def score(key: str, value: float | None, digits: int = 1) -> str:
    """`digits` is for a percentage's decimals."""
    return "not defined" if value is None else score_named(key).written(value, digits)


def span(key: str, interval: Interval | None) -> str:
    return " to ".join(score(key, end) for end in interval or ())


def weight(value: float) -> str:
    return f"{value:.2f}" if value >= 0.02 else f"{value:.3f}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{amount(count)} TB"


def how_chosen(comparison: Comparison) -> Iterator[str]:
    """Of the points of its grid."""
    keys = joined(comparison.grid)
    if comparison.select == "oracle":
        yield f"The targets' labels chose {keys}, so these scores are too good for a new site."
    elif comparison.select:
        yield f"Settings ({keys}) were chosen by {comparison.select}, with no target label."
    if any(method.oracle for method in comparison.methods.values()):
        yield "The oracle column is a reference: the score, had the targets' labels chosen."


def correlated(study: Study) -> Iterator[tuple[str, str]]:
    """Whether nearer sources did better, and the evidence."""
    what = {"transfer": "does better alone", "effect": "adds more to the others"}
    for key, found in study.correlations.items():
        if found:
            told = "A nearer" if found.spearman < 0 else "A farther"
            told = told if found.p < 0.05 else "The study cannot tell whether a nearer"
            yield (
                f"{told} source {what[key]}.",
                f"The rank correlation with distance is {found.spearman:z.2f} "
                f"(p = {found.p:.2g}, over {found.sites} sites).",
            )


def factor(value: float) -> str:
    """Such as `3` or `1/3`."""
    return f"{value:g}" if value >= 1 else f"1/{1 / value:g}"
