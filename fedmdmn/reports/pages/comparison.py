"""The report of a comparison of methods."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from fedmdmn.reports import words
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.figures.intervals import Gain, Scale, forest
from fedmdmn.reports.page import Block, Finding, Page, Table, Tone
from fedmdmn.reports.pages.batch import shared
from fedmdmn.reports.pages.comparison_curves import curves
from fedmdmn.reports.pages.verdicts import guess
from fedmdmn.reports.saved import result_under
from fedmdmn.reports.words import counted, joined
from fedmdmn.results.comparison import Cell, Comparison, Difference
from fedmdmn.results.run import RunResult

_WORDS: dict[Tone, str] = {"bad": "worse", "plain": "unclear", "good": "better"}
_AGAINST = {"good": "Better than", "plain": "Not clearly different from", "bad": "Worse than"}
_PAIRS = {
    "target": "Intervals allow for which sites happened to be targets.",
    "seed": "Intervals allow for chance in training, at this site and on these rows only.",
    "rows": "Intervals allow for chance in training, and for which rows the target holds.",
}


def comparison_page(saved: Comparison, canvas: Canvas) -> Page:
    return _Comparison(saved, canvas).page()


class _Comparison:
    def __init__(self, saved: Comparison, canvas: Canvas) -> None:
        self.saved, self.canvas, self.scale = saved, canvas, Scale(saved.score)
        self.methods = saved.methods
        self.baseline, self.sign = saved.baseline, saved.sign
        self.within = _PAIRS["rows" if saved.resampled else "seed"]
        fair = {n: m.mean for n, m in self.methods.items() if not (m.reference or m.mean is None)}
        self.ranked = sorted(fair, key=lambda name: -self.sign * fair[name])

    def page(self) -> Page:
        saved, common = self.saved, shared(self.saved, self.canvas)
        references = [
            f"{name} is a reference only: {method.reference}."
            for name, method in self.methods.items()
            if method.reference
        ]
        names = {label: self._named(label) for label in self.methods}
        setting = f"The baseline is {self.baseline}."
        if saved.setting == "generalisation":
            setting += " Targets took no part in training."
        where = joined(saved.targets) if len(saved.targets) < 3 else "a new site"
        raised = [w.message for w in common.result.warnings] if common.result else []
        return Page(
            title=f"Which method works best at {where}?",
            subtitle=(
                f"A comparison of {counted(len(self.methods), 'method')} over "
                f"{counted(len(saved.targets), 'target')} (where the model is to be used) "
                f"and {counted(len(saved.seeds), 'seed')}. {setting} fedmdmn {saved.version}."
            ),
            cautions=common.cautions + references,
            findings=[
                *self._against_baseline(),
                *self._against_linear(),
                *self._against_guess(),
                *common.findings,
            ],
            warnings=common.warnings + [f"In the run shown below: {text}" for text in raised],
            sections={
                "The methods": list(self._overall()),
                f"Each target's change against {self.baseline}": list(self._by_target()),
                "Curves": list(curves(saved, names, self.canvas)),
                **common.sections,
                "What each method sent": [self._sent()],
            },
        )

    def _gains(self, entries: Mapping[str, Difference]) -> dict[str, Gain]:
        gains = {
            name: Gain(entry.difference, entry.interval)
            for name, entry in entries.items()
            if entry.difference is not None
        }
        return {name: gain if self.sign > 0 else gain.reversed() for name, gain in gains.items()}

    def _named(self, method: str) -> str:
        entry = self.methods[method]
        return method + " (reference)" * bool(entry.reference) + " (unguarded)" * entry.unguarded

    def _score(self, value: float | None) -> str:
        return words.score(self.scale.key, value)

    def _against_baseline(self) -> Iterator[Finding]:
        gains, base = self._gains(self.methods), self.baseline
        rivals = [name for name in self.ranked if name in gains]
        rivals = [name for name in rivals if name != "linear"] or rivals  # it has its own finding
        if not rivals:
            yield Finding(f"No federated method could be set against {base}.")
            return
        best, targets = rivals[0], self.saved.targets
        gain, method = gains[best], self.methods[best]
        alone = self.saved.setting == "adaptation" and not self.methods[base].uses
        rival = base + ", which does not adapt" * alone
        headline = {
            "good": f"{best} does better than {rival}.",
            "plain": f"{best} is not clearly different from {rival}.",
            "bad": f"{best} does worse than {rival}.",
        }[gain.tone]
        if not gain.interval:
            few = "One run each is" if len(self.saved.seeds) == 1 else "The scored rows are"
            headline = f"{few} too few to tell {best} from {base}."
        said = [
            f"On average, its {self.scale.words} is {self._score(method.mean)} against "
            f"{self._score(self.methods[base].mean)}: {self.scale.said(gain)}."
        ]
        if len(targets) > 1:
            each = self._gains(method.targets)
            worse = sorted((t for t in each if each[t].mean < 0), key=lambda t: each[t].mean)
            where = f": {joined(worse, 5)}" if worse else ""
            said.append(f"It scored worse at {len(worse)} of {len(targets)} targets{where}.")
        if len(rivals) > 1:
            said.append(f"It is the best of {len(rivals)} tried, which flatters it a little.")
            for tone, verdict in _AGAINST.items():
                if others := [name for name in rivals[1:] if gains[name].tone == tone]:
                    said.append(f"{verdict} {base}: {joined(others)}.")
        yield Finding(headline, " ".join(said), gain.tone)

    def _against_linear(self) -> Iterator[Finding]:
        """Whether the best network earns its keep."""
        best = next((name for name in self.ranked if name != "linear"), None)
        entry = self.methods[best].against_linear if best else None
        if entry and entry.interval and self.baseline != "linear":
            gain = self._gains({"": entry})[""]
            yield Finding(
                f"{best} is {_AGAINST[gain.tone].lower()} a linear model.",
                f"Its {self.scale.words} is {self.scale.said(gain)}.",
                gain.tone,
            )

    def _results(self, entry: Cell) -> Iterator[RunResult]:
        return filter(None, (result_under(self.canvas.folder, run) for run in entry.runs))

    def _against_guess(self) -> Iterator[Finding]:
        """The best method's mean at each target, against the trivial predictor's."""
        if not self.ranked:
            return
        best, key = self.ranked[0], self.scale.key
        cells = self.methods[best].targets
        means = {target: cell.mean for target, cell in cells.items() if cell.mean is not None}
        guesses = {}
        for target in means:
            scored = (own.targets | own.unseen for own in self._results(cells[target]))
            found = [guess(targets[target], key) for targets in scored]
            if not (values := [value for _, value in found if value is not None]):
                return
            what, guesses[target] = found[0][0], fmean(values)
        lost = [t for t in guesses if self.sign * (means[t] - guesses[t]) <= 1e-9]
        where = "every target" if len(means) > 1 else joined(means)
        yield Finding(
            f"{best} does no better than a simple guess at {joined(lost, 5)}."
            if lost
            else f"{best} scores better than a simple guess at {where}.",
            f"{what} would score "
            f"{self._score(fmean(guesses.values()))}, against {best}'s "
            f"{self._score(self.methods[best].mean)}.",
            "bad" if lost else "plain",
        )

    def _overall(self) -> Iterator[Block]:
        gains, scale = self._gains(self.methods), self.scale
        if gains:
            named = {self._named(name): gain for name, gain in gains.items()}
            yield self.canvas.picture(
                "methods",
                forest(named, scale, _WORDS, f"Against {self.baseline}"),
                f"Right of the line is better than {self.baseline}. Bars are 95% intervals. "
                + (_PAIRS["target"] if self.saved.paired_by == "target" else self.within),
            )
        beside = [key for key in words.CALIBRATION if key in self.methods[self.baseline].scores]
        tuned = any(method.oracle for method in self.methods.values())
        yield Table(
            (
                "method",
                scale.words,
                scale.label,
                "95% interval",
                *(words.CALIBRATION[key] for key in beside),
                "targets worse",
                "rank",
                *["oracle (reference)"] * tuned,
            ),
            [
                (
                    self._named(name),
                    self._score(method.mean),
                    scale.number(gains[name].mean) if name in gains else "",
                    scale.span(gains[name]) if name in gains else "",
                    *(words.score(key, method.scores[key]) for key in beside),
                    "" if method.worse is None else str(method.worse),
                    "" if method.rank is None else f"{method.rank:.1f}",
                    *[self._score(method.oracle.mean) if method.oracle else ""] * tuned,
                )
                for name, method in self.methods.items()
            ],
            "Means over seeds, then over targets. Rank is the mean place; 1 is best."
            + f" {words.CALIBRATED}" * bool(beside),
        )
        yield from words.how_chosen(self.saved)
        yield from self.saved.notes

    def _by_target(self) -> Iterator[Block]:
        targets = self.saved.targets
        if len(targets) < 2:
            return
        for number, (name, method) in enumerate(self.methods.items()):
            if gains := self._gains(method.targets):
                yield self.canvas.picture(
                    f"change-{number}",
                    forest(gains, self.scale, _WORDS, words.short(self._named(name), 40)),
                    f"{name} at each target. Right of the line is better than {self.baseline}. "
                    + self.within * any(gain.interval for gain in gains.values()),
                )
        yield Table(
            ("target", *map(self._named, self.methods)),
            [
                (t, *(self._score(m.targets[t].mean) for m in self.methods.values()))
                for t in targets
            ],
            f"Mean {self.scale.words} over seeds.",
        )

    def _sent(self) -> Table:
        rows = []
        for name, method in self.methods.items():
            first = next((r for t in method.targets.values() for r in self._results(t)), None)
            kinds = dict.fromkeys(
                kind for site in (first.sent.values() if first else ()) for kind in site
            )
            up = method.bytes if method.bytes_up is None else method.bytes_up
            both = ("" if count is None else words.size(count) for count in (up, method.bytes_down))
            rows.append((self._named(name), *both, joined(method.uses), ", ".join(kinds)))
        counts = any(method.bytes_up for method in self.methods.values())
        return Table(
            ("method", "from the sites", "to the sites", "it used", "what left the sites"),
            rows,
            "Bytes are of a run, over all sites."
            + " They are the method's own; the last column also has the survey and the scoring."
            * counts,
        )
