"""A run's finding in plain words. Each sentence claims no more than the saved figures show."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

from fedmdmn.errors import Notice
from fedmdmn.privacy.counts import WITHHELD
from fedmdmn.reports.page import Finding, Tone
from fedmdmn.reports.words import amount, counted, joined, score
from fedmdmn.results.run import Result, RunResult
from fedmdmn.results.sites import Measure, Target
from fedmdmn.results.study import Fault, RaisedWarning
from fedmdmn.tasks import score_named
from fedmdmn.tasks.classification import Classification
from fedmdmn.tasks.survival import Survival
from fedmdmn.tasks.task import Task, task_in

MOST_TARGETS = 4
_VERDICTS: dict[Tone, str] = {
    "good": "does better than a simple guess",
    "plain": "is not clearly better than a simple guess",
    "bad": "does no better than a simple guess",
}
_OWN_COMMONEST = "Always naming the target's commonest class"
_GUESSES = {
    "accuracy": "naming the sources' commonest class",
    "auc": "giving every row the same risk",
    "c_index": "giving every row the same risk",
    "brier": "giving every row the sources' mean risk",
    "mae": "predicting the sources' mean",
    "rmse": "predicting the sources' mean",
}


def generated_caution(generated: Collection[str], sites: Collection[str]) -> list[str]:
    if not generated:
        return []
    whose = (
        "All of this data"
        if sites and set(sites) <= set(generated)
        else f"The data of {joined(generated)}"
    )
    return [f"{whose} is generated or altered by a program. Real sites may behave otherwise."]


def harm_caution(harm: Collection[Fault]) -> list[str]:
    faults = joined(f"{fault.site} ({fault.kind})" for fault in harm)
    return [f"This is an experiment: a fault was planted on purpose at {faults}."] if harm else []


def guess(entry: Target, key: str) -> tuple[str, float | None]:
    """The simple guess that is hardest to beat at a target, in words, and its score."""
    if key == "accuracy":
        if entry.events is not None:
            return _OWN_COMMONEST, max(entry.events, entry.scored - entry.events) / entry.scored
        if entry.class_rows:
            return _OWN_COMMONEST, max(entry.class_rows) / entry.scored
    return f"Always {_GUESSES.get(key, 'naming one class')}", entry.trivial.get(key)


def _tone(own: Measure, key: str) -> Tone:
    """Good only if the whole interval beats the trivial predictor."""
    sign = score_named(key).sign
    if own.trivial is None:
        return "plain"
    if sign * own.value <= sign * own.trivial:
        return "bad"
    ends = own.interval or [own.trivial]
    return "good" if all(sign * end > sign * own.trivial for end in ends) else "plain"


def _interval(own: Measure, written: Callable[[float], str] = "{:.2f}".format) -> str:
    return f" (95% interval {' to '.join(map(written, own.interval))})" if own.interval else ""


def _said(own: Measure, written: Callable[[float], str] = "{:.2f}".format) -> str:
    return written(own.value) + _interval(own, written)


def _miscalibration(entry: Target) -> str | None:
    """What is wrong with the risks, if an interval leaves out the 1 of a calibrated model."""
    for key, (under, over) in {
        "observed_expected": ("too high", "too low"),
        "calibration_slope": ("too extreme", "too close together"),
    }.items():
        low, high = entry.intervals.get(key) or (1, 1)
        if not low <= 1 <= high:
            return under if high < 1 else over
    return None


def _on_risks(entry: Target, task: Classification) -> Iterator[str]:
    """A stored result may have the AUC alone."""
    event, rows = task.labels.classes[task.positive], entry.scored
    events = entry.class_rows[task.positive] if entry.class_rows else entry.events
    if events is None:
        return
    yield f"“{event}” is the label of {events:,} of its {counted(rows, 'scored row')}."
    if auc := entry.measure("auc"):
        yield f"The AUC is {_said(auc)}, where a guess gets 0.50."
    if (ratio := entry.measure("observed_expected")) and ratio.value:
        yield (
            f"The model expected {amount(events / ratio.value)} such rows, so observed over "
            f"expected is {_said(ratio)}."
        )
    if slope := entry.measure("calibration_slope"):
        yield f"The calibration slope is {_said(slope)}; 1 is ideal for both."
    found = [
        f"{key} is {_said(own, '{:.0%}'.format)}"
        for key in ("sensitivity", "specificity")
        if (own := entry.measure(key))
    ]
    if found:
        risk = 100 * (task.labels.threshold or 0.5)
        yield f"Predicting “{event}” from a risk of {risk:.3g}%, {joined(found)}."


def _of_two_classes(name: str, entry: Target, task: Classification) -> Finding:
    detail = " ".join(_on_risks(entry, task))
    if not (auc := entry.measure("auc")):
        return Finding(f"At {name}, the AUC is not defined: {entry.undefined['auc']}", detail)
    tone, fault = _tone(auc, "auc"), _miscalibration(entry)
    if tone == "good" and fault:
        headline = f"ranks rows better than a simple guess, but its risks are {fault}"
        return Finding(f"At {name}, the model {headline}.", detail, "plain")
    return Finding(f"At {name}, the model {_VERDICTS[tone]}.", detail, tone)


def _classified(name: str, entry: Target, accuracy: Measure, classes: Sequence[str]) -> Finding:
    tone, interval = _tone(accuracy, "accuracy"), _interval(accuracy, "{:.0%}".format)
    said = [f"It was right for {accuracy.value:.0%} of {counted(entry.scored, 'row')}{interval}."]
    if (trivial := accuracy.trivial) is not None:
        said.append(f"Always naming the sources' commonest class would be right for {trivial:.0%}.")
    totals = entry.class_rows
    found = {classes[i]: (entry.confusion[i][i] or 0) / n for i, n in enumerate(totals) if n}
    commonest = max(totals, default=0) / entry.scored
    if commonest > (accuracy.trivial or 0) + 1e-9:
        said.append(
            f"Always naming this site's own commonest, “{classes[totals.index(max(totals))]}”, "
            f"would be right for {commonest:.0%}."
        )
        if tone == "good" and accuracy.interval and accuracy.interval[0] <= commonest:
            tone = "plain"
    if len(found) > 3:
        worst = min(found, key=lambda c: found[c])
        said.append(f"It did worst on “{worst}”, recognising {found[worst]:.0%} of those rows.")
    elif found:
        each = joined(f"{share:.0%} of the “{c}” rows" for c, share in found.items())
        said.append(f"It recognised {each}.")
    if tone != "good" and len(found) > 1:
        balanced = entry.measure("balanced_accuracy")
        if balanced and balanced.interval and balanced.interval[0] > 1 / len(found):
            said.append(
                "Counting every class equally, it does beat guessing: "
                f"{balanced.value:.0%} against {1 / len(found):.0%}."
            )
            return Finding(
                f"At {name}, the model tells the classes apart, but its accuracy "
                f"{_VERDICTS[tone].replace('does', 'is')}.",
                " ".join(said),
                tone,
            )
    return Finding(f"At {name}, the model {_VERDICTS[tone]}.", " ".join(said), tone)


def _measured(name: str, entry: Target, error: Measure) -> Finding:
    tone, interval = _tone(error, "mae"), _interval(error, amount)
    return Finding(
        f"At {name}, the model {_VERDICTS[tone]}.",
        f"Over {counted(entry.scored, 'row')}, its predictions were off by "
        f"{amount(error.value)} on average{interval}. Always predicting the sources' mean would "
        f"be off by {score('mae', error.trivial)}.",
        tone,
    )


def _followed(name: str, entry: Target) -> Finding:
    rows = f"It has {counted(entry.scored, 'scored row')}."
    if entry.events is not None:
        rows = f"Of its {counted(entry.scored, 'scored row')}, {entry.events:,} had the event."
    if not (c_index := entry.measure("c_index")):
        why = entry.undefined["c_index"]
        return Finding(f"At {name}, the C-index is not defined: {why}", rows)
    tone = _tone(c_index, "c_index")
    return Finding(
        f"At {name}, the model {_VERDICTS[tone]}.",
        f"{rows} The C-index is {_said(c_index)}: the chance "
        "that, of two rows, the one with the higher risk has the event first. A guess gets 0.50.",
        tone,
    )


def _unlabelled(name: str, entry: Target, task: Task) -> Finding:
    classes = task.labels.classes
    said = [f"The model made predictions for its {counted(entry.n, 'row')}."]
    if shares := entry.predicted_shares:
        largest = sorted(zip(classes, shares, strict=True), key=lambda pair: -pair[1])[:3]
        said.append(f"It named {joined(f'“{c}” for {share:.0%}' for c, share in largest)}.")
    if (error := entry.bound.source_error) is not None:
        how = f"wrong for {error:.0%} of rows" if classes else f"off by {amount(error)} on average"
        if isinstance(task, Survival):
            how = f"wrong about the order of {error:.0%} of pairs"
        said.append(
            f"At the sources, weighted by likeness to this site, it was {how}; "
            "at the target it may do much worse."
        )
    said.append("For an estimate, run it again with forecast: true.")
    few = any(why.startswith(WITHHELD) for why in entry.undefined.values())
    labels = "too few labels to score" if few else "no labels"
    return Finding(
        f"{name} has {labels}, so how well the model works there is not known.", " ".join(said)
    )


def sat_out(name: str) -> Finding:
    return Finding(
        f"{name} has too few patients to take part, so the model could not be judged there.",
        "It sent nothing of them, and made its predictions with the model that the sources share.",
    )


def target_finding(name: str, entry: Target, task: Task) -> Finding:
    key, classes = task.scores[0].name, list(task.labels.classes)
    if entry.sits_out:
        return sat_out(name)
    if not entry.scored:
        return _unlabelled(name, entry, task)
    if isinstance(task, Survival):
        return _followed(name, entry)
    if isinstance(task, Classification) and len(classes) == 2:
        return _of_two_classes(name, entry, task)
    if not (lead := entry.measure(key)):
        why = entry.undefined[key]
        return Finding(f"At {name}, the model could not be scored: {why}", tone="bad")
    return _classified(name, entry, lead, classes) if classes else _measured(name, entry, lead)


def target_findings(result: Result) -> Iterator[Finding]:
    """One for each target; of many, a count and then those with the worst news."""
    task = task_in(result)
    targets = {n: e for n, e in result.targets.items() if e.scored or not e.forecast}
    found = {name: target_finding(name, entry, task) for name, entry in targets.items()}
    if len(found) <= MOST_TARGETS:
        yield from found.values()
        return
    lead = task.scores[0].name
    tones = Counter(
        _tone(own, lead) if lead == "auc" else found[name].tone
        for name, entry in targets.items()
        if (own := entry.measure(lead))
    )
    unknown = len(found) - tones.total()
    yield Finding(
        f"The model {_VERDICTS['good']} at {tones['good']} of {len(found)} targets.",
        f"It is not clearly better at {tones['plain']}, and no better at {tones['bad']}."
        + f" At {unknown} there are no labels to tell by, or too few." * bool(unknown),
    )
    doubtful = (f for tone in ("bad", "plain") for f in found.values() if f.tone == tone)
    yield from list(doubtful)[: MOST_TARGETS - 1]


def accused(warnings: Sequence[Notice | RaisedWarning]) -> list[str]:
    """The sources that the guard named."""
    named = (w.site for w in warnings if w.kind == "label-conflict" and w.site)
    return list(dict.fromkeys(named))


def hurting(result: RunResult) -> Finding:
    """One run can raise a suspicion about a source. Only a study measures its effect."""
    if named := accused(result.warnings):
        shares = result.source_weights
        left = joined(f"{site} {shares[site]:.0%}" for site in named if site in shares)
        return Finding(
            f"The labels at {joined(named)} disagree with those at other sources.",
            f"Such labels can hurt the model: check how they were recorded. Their share of "
            f"training at the end: {left}.",
            "bad",
        )
    if any(warning.kind == "label-conflict" for warning in result.warnings):
        return Finding("Some sources' labels disagree.", "See the warnings below.", "bad")
    if result.label_conflict is not None:
        return Finding(
            "No source's labels were found to conflict with the others'.",
            "A source can still hurt in other ways; a study measures that.",
        )
    return Finding(
        "This run does not test whether any source is hurting the model.",
        "A study does, by leaving each source out in turn.",
    )
