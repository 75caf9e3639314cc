"""What a validation found, in words and tables for any medium."""

from collections.abc import Iterator, Mapping

from fedmdmn.forecast.validation.scores import scores_of
from fedmdmn.reports.figures.validation import IDEAL, spanned, with_interval, written
from fedmdmn.reports.page import Finding, Table, Tone
from fedmdmn.reports.words import counted, joined
from fedmdmn.results.validation import Pooled, Validation
from fedmdmn.tasks.task import Score

_CHANCE = {"auc": 0.5, "c_index": 0.5}
_TOLERABLE = 0.8, 1.25
"""For a calibration slope and an O/E. Outside it, risks are off by over a fifth."""


def scores_in(validation: Validation) -> list[Score]:
    return scores_of(validation.task, len(validation.classes), "brier" in validation.pooled)


def _how_well(validation: Validation, lead: Score, pooled: Pooled) -> Iterator[Finding]:
    assert pooled.estimate is not None and pooled.interval
    chance = _CHANCE.get(lead.name)
    tone: Tone = "plain" if chance is None else "good" if pooled.interval[0] > chance else "bad"
    sites = [own for own in validation.sites.values() if lead.name in own.scaled]
    events = sum(own.events or 0 for own in sites)
    rows = counted(sum(own.n or 0 for own in sites), "row") + f" and {events:,} events" * bool(
        events
    )
    how = "Each was scored by a model fitted without it." * validation.trained
    yield Finding(
        f"Its {lead.words} is {written(lead, pooled.estimate)} (95% confidence interval "
        f"{spanned(lead, pooled.interval)}).",
        f"That is the average of {counted(pooled.sites, 'site')}, with {rows}. {how}"
        + " Chance alone gives 0.5." * (chance is not None),
        tone,
    )
    if not pooled.prediction:
        yield Finding("How it will do at a new site is not known.", "That takes three sites.")
        return
    yield Finding(
        f"At a new site like these, expect {spanned(lead, pooled.prediction)} (95% prediction "
        "interval).",
        f"Real differences between sites make up {pooled.i2:.0%} of the spread in their scores "
        "(I²), and chance the rest.",
    )


def _calibration(validation: Validation) -> Iterator[Finding]:
    scores = [score for score in scores_in(validation) if IDEAL.get(score.name) == 1]
    known = {s: own for s in scores if (own := validation.pooled[s.name]).estimate is not None}
    if not known:
        return
    said = " ".join(
        f"The {score.words} is {with_interval(score, own.estimate, own.interval)}"
        + f", and {spanned(score, own.prediction)} at a new site" * bool(own.prediction)
        + "."
        for score, own in known.items()
    )
    said += f" The ideal is 1{' for both' * (len(known) > 1)}."
    (low, high), what = _TOLERABLE, "risks" if validation.decision_curve else "predictions"
    means = [own.interval for own in known.values() if own.interval]
    if any(ends[1] < low or ends[0] > high for ends in means):
        headline = f"Its {what} are of the wrong size. Recalibrate them before use."
        yield Finding(headline, f"{said} The adapt command does that with a site's labels.", "bad")
    elif all((new := own.prediction) and low <= new[0] <= new[1] <= high for own in known.values()):
        yield Finding(f"Its {what} should be of about the right size at a new site.", said, "good")
    else:
        headline = f"At a new site, check the size of its {what} before use."
        yield Finding(headline, f"{said} The adapt command recalibrates with a few labels.")


def _usefulness(validation: Validation) -> Iterator[Finding]:
    curve = validation.decision_curve
    slight = 0.01 * max((each.treat_all for each in curve), default=0)
    useful = [each.model > max(each.treat_all, 0) + slight for each in curve]
    if any(useful):
        first = useful.index(True)
        last = [*useful, False].index(False, first) - 1
        ends = (f"{100 * curve[number].threshold:g}%" for number in dict.fromkeys((first, last)))
        yield Finding(
            f"It helps with a decision whose threshold is a risk of {' to '.join(ends)}.",
            "There, over all sites, following it beats treating everyone and treating no one.",
        )
    elif curve:
        yield Finding("At no threshold does it beat treating everyone or no one.", tone="bad")


def findings(validation: Validation) -> list[Finding]:
    """How well the model does, how sure that is, and what to do."""
    lead = scores_in(validation)[0]
    if (pooled := validation.pooled[lead.name]).estimate is None:
        why = {own.undefined.get(lead.name, "") for own in validation.sites.values()}
        return [Finding(f"No site gave its {lead.words}.", f"At them, {joined(sorted(why), 2)}")]
    return [
        *_how_well(validation, lead, pooled),
        *_calibration(validation),
        *_usefulness(validation),
    ]


def pooled_table(validation: Validation) -> Table:
    return Table(
        ("score", "pooled", "95% confidence", "95% prediction", "tau", "I²", "sites"),
        [
            (
                score.words,
                "not defined" if own.estimate is None else written(score, own.estimate),
                spanned(score, own.interval),
                spanned(score, own.prediction),
                "" if own.tau is None else f"{own.tau:.3f} ({own.scale})".removesuffix(" (plain)"),
                "" if own.i2 is None else f"{own.i2:.0%}",
                str(own.sites),
            )
            for score in scores_in(validation)
            for own in [validation.pooled[score.name]]
        ],
        "A random-effects meta-analysis, by REML. The confidence interval (Hartung-Knapp) is for "
        "the average site, and the prediction interval for the true score at a new one. Tau is "
        "the standard deviation between sites, on the scale named.",
    )


def _count(count: int | None) -> str:
    return "" if count is None else f"{count:,}"


def _without_empty(heading: list[str], rows: list[list[str]], caption: str) -> Table:
    kept = [column for column in zip(heading, *rows, strict=True) if any(column[1:])]
    first, *rest = zip(*kept, strict=True)
    return Table(first, rest, caption)


def site_table(validation: Validation) -> Table:
    scores = scores_in(validation)
    rows = [
        [
            *(name, _count(own.n), _count(own.events)),
            *(with_interval(s, own.scores[s.name], own.intervals.get(s.name)) for s in scores),
            own.chosen or "",
            next(iter(own.undefined.values()), ""),
        ]
        for name, own in validation.sites.items()
    ]
    heading = [
        "site",
        "rows",
        "events",
        *(s.brief for s in scores),
        "model",
        "why a score is lacking",
    ]
    return _without_empty(heading, rows, "With 95% confidence intervals.")


def subgroup_table(validation: Validation) -> Table:
    scores = scores_in(validation)

    def cells(pooled: Mapping[str, Pooled]) -> list[str]:
        found = (with_interval(s, pooled[s.name].estimate, pooled[s.name].interval) for s in scores)
        return [str(max(own.sites for own in pooled.values())), *found]

    rows = [
        [f"{column}: {level}", _count(own.n), _count(own.events), *cells(own.pooled)]
        for column, levels in validation.subgroups.items()
        for level, own in levels.items()
    ]
    return _without_empty(
        ["subgroup", "rows", "events", "sites", *(score.brief for score in scores)],
        rows,
        "Pooled over the sites that have enough such patients, with 95% confidence intervals. "
        "Patients of one subgroup are more alike, which by itself lowers an AUC or a C-index.",
    )
