"""What to expect at a target, how sure that is, and why this method: in words, for any medium."""

from collections import defaultdict
from collections.abc import Iterator

from fedmdmn.reports.page import Finding, Table
from fedmdmn.reports.words import counted, joined
from fedmdmn.results.run import RehearsalScores, Result
from fedmdmn.results.sites import Measure, ShiftedColumn, Target
from fedmdmn.tasks.task import Score, Task, task_in

MOST_TARGETS, MOST_COLUMNS = 4, 10
_MEMBERS = {
    "mdmn": "a network",
    "linear": "linear models of the sources' classes",
    "own-means": "linear models of the classes as the site's own rows show them",
}


def forecast_targets(result: Result) -> dict[str, Target]:
    return {name: entry for name, entry in result.targets.items() if entry.forecast}


def behind_forecast(result: Result) -> list[RehearsalScores]:
    return [rehearsal for rehearsal in result.rehearsals if rehearsal.in_forecast]


def foreseen_in(task: Task, entry: Target) -> dict[Score, Measure]:
    """The scores that have a forecast, each with its 90% range for an interval."""
    return {
        score: Measure(own.estimate, own.range, None)
        for score in task.foreseen
        if (own := entry.forecast.get(score.name)) and own.estimate is not None
    }


def _written(score: Score, value: float) -> str:
    return f"{value:.2f}" if score.form == "fraction" else score.written(value, 0)


def _about(score: Score, forecast: Measure, label: str = "") -> str:
    ends = " to ".join(_written(score, end) for end in forecast.interval or ())
    return f"about {_written(score, forecast.value)}" + f" ({label}{ends})" * bool(ends)


def _expectation(result: Result, name: str, entry: Target) -> Finding:
    task = task_in(result)
    if not (foreseen := foreseen_in(task, entry)):
        return Finding(f"There is no forecast for {name}.", entry.forecast[task.scores[0].name].why)
    (lead, *others), said = foreseen, []
    for score in others:
        if score.name == "accuracy":
            said.append(f"Expect the {score.words} to be {_about(score, foreseen[score])}.")
        elif score.name == "prevalence":
            said.append(f"Expect “{result.event}” in {_about(score, foreseen[score])} of rows.")
    labels, rehearsals = entry.labels_used, len(behind_forecast(result))
    grounds = [counted(rehearsals, "rehearsal")] * bool(rehearsals)
    grounds += [f"the site's own {counted(entry.n, 'row')}"]
    grounds += [f"{labels:,} of its labels"] * bool(labels)
    said.append(
        f"This rests on {joined(grounds)}{'' if labels else ', and on none of its labels'}."
    )
    if why := entry.forecast[lead.name].why:
        said.insert(0, f"It could be far off. {why}")
    about = _about(lead, foreseen[lead], "90% range ")
    return Finding(f"At {name}, expect the {lead.words} to be {about}.", " ".join(said))


def _members(result: Result) -> str:
    """What the first target's blend averages, if it is one."""
    shares: dict[str, float] = defaultdict(float)
    for each in next(iter(result.blend.values()), ()):
        shares[each.member] += each.weight
    said = [f"{words} ({shares[name]:.0%})" for name, words in _MEMBERS.items() if shares[name]]
    return f"It averages {joined(said)}." * (len(said) > 1)


def _method(result: Result) -> Finding:
    if result.adapted:
        model, used = f"The model is the run's {result.method} model", _members(result)
        if result.targets[result.adapted.site].labels_used:
            note = "They are taken to be a random sample of the site's rows."
            return Finding(f"{model}, fitted to those labels.", f"{note} {used}".strip())
        return Finding(f"{model}.", f"{used} A few labels would improve it.".strip())
    if chosen := result.chosen:
        said = f"{_members(result)} {chosen.why}".strip()
        return Finding(f"The method is {chosen.variant}, which auto chose.", said)
    return Finding(
        f"The method is {result.method}, as the scenario says.",
        _members(result) or "With method: auto, rehearsals would choose one.",
    )


def _shift(name: str, columns: list[ShiftedColumn]) -> Finding:
    named = joined((f"“{each.column}”" for each in columns), 4)
    verb = "differs" if len(columns) == 1 else "differ"
    order = "" if len(columns) == 1 else " The first moves the predictions most."
    return Finding(
        f"At {name}, {named} {verb} from the sources.", f"Check units and coding.{order}"
    )


def findings(result: Result) -> Iterator[Finding]:
    """Of many targets, the first few. The tables have them all."""
    targets = list(forecast_targets(result).items())[:MOST_TARGETS]
    yield from (_expectation(result, name, entry) for name, entry in targets)
    if targets or result.chosen:
        yield _method(result)


def shifts(result: Result) -> Iterator[Finding]:
    shifted = [(name, e.shifted) for name, e in result.targets.items() if e.shifted]
    return (_shift(name, columns) for name, columns in shifted[:MOST_TARGETS])


def forecast_table(result: Result) -> Iterator[Table]:
    task, rows = task_in(result), []
    for name, entry in forecast_targets(result).items():
        for number, (score, own) in enumerate(foreseen_in(task, entry).items()):
            span = " to ".join(map(score.written, own.interval or ())) or "none"
            rows.append(("" if number else name, score.brief, score.written(own.value), span))
    if rows:
        caption = "The range is for the score that the site's own rows would get, 9 times in 10."
        yield Table(("target", "score", "forecast", "90% range"), rows, caption)


def shift_table(result: Result) -> Iterator[Table]:
    effect = "{:.1%}" if result.classes else "{:.3g}"
    rows = [
        (
            "" if number else name,
            each.column,
            f"{each.difference:+.2f}",
            f"{each.missing:.0%}",
            effect.format(each.effect),
        )
        for name, entry in result.targets.items()
        for number, each in enumerate(entry.shifted[:MOST_COLUMNS])
    ]
    if rows:
        yield Table(
            ("target", "column", "difference", "missing", "effect"),
            rows,
            "The difference is the target's mean less the sources', in their standard deviations; "
            "of categories, the one that differs most. The effect is how far a prediction moves, "
            "on average, if the column is brought back to the sources' mean and spread.",
        )
