"""The report of a study: which source helps, which hurts."""

from collections import Counter
from collections.abc import Iterator

from fedmdmn.reports import words
from fedmdmn.reports.figures.canvas import Canvas
from fedmdmn.reports.figures.intervals import EFFECTS, Gain, Scale, forest
from fedmdmn.reports.page import Block, Finding, Page, Table
from fedmdmn.reports.pages import study_pictures, verdicts
from fedmdmn.reports.pages.batch import shared
from fedmdmn.reports.words import correlated, counted, joined, short
from fedmdmn.results.run import RunResult
from fedmdmn.results.study import EffectKey, StudiedTarget, Study
from fedmdmn.tasks import score_named

MOST_TARGETS = 4
"""Targets past these get their tables but no figures, and then one finding covers them all."""
_SIGNALS = {
    "matching_weight": "likeness weight",
    "distance": "distance",
    "source_error": "own error",
    "label_conflict": "label conflict",
    "trained_weight": "trained weight",
}


def study_page(saved: Study, canvas: Canvas) -> Page:
    return _Study(saved, canvas).page()


def _gains(target: StudiedTarget, key: EffectKey) -> dict[str, Gain]:
    return {site: Gain(own.mean, own.interval) for site, own in target.effects(key).items()}


def _least_visible(target: StudiedTarget) -> dict[str, float]:
    effects = target.effects("effect")
    return {site: own.smallest_visible for site, own in effects.items() if own.smallest_visible}


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


class _Study:
    def __init__(self, saved: Study, canvas: Canvas) -> None:
        self.saved, self.canvas, self.scale = saved, canvas, Scale(saved.score)
        self.targets = saved.targets
        self.scales: dict[EffectKey, Scale] = {"effect": self.scale, "brier_effect": Scale("brier")}
        self.corrected = saved.family is not None

    def page(self) -> Page:
        saved, common = self.saved, shared(self.saved, self.canvas, self.saved.harm)
        seeds, leading = len(saved.seeds), list(self.targets)[:MOST_TARGETS]
        sections: dict[str, list[Block]] = {"Sources by targets": list(self._matrices())}
        for number, name in enumerate(self.targets, 1):
            pictures = self._pictures(name, number) if name in leading else ()
            sections[f"Each source, for {name}"] = [*pictures, *self._tables(name)]
            if name in leading:
                sections[f"Curves for {name}"] = [
                    *study_pictures.nearest(saved, name, number, self.canvas),
                    *study_pictures.doses(saved, name, number, self.canvas),
                    *study_pictures.label_shift(saved, name, number, self.canvas),
                ]
        findings = [f for name in leading for f in self._findings(name, common.result)]
        if len(self.targets) > MOST_TARGETS:
            findings = [self._overview()]
        findings += [Finding(*said) for said in correlated(saved)]
        runs = counted(saved.signal_runs or seeds, "run")
        raised = [
            f"With {saved.signal_method}, in {w.seeds} of {runs}: {w.message}"
            for w in saved.warnings
        ]
        return Page(
            title=f"Which source helps {joined(self.targets, 3)}, and which hurts?",
            subtitle=(
                f"A study of {counted(len(saved.sources), 'source')} (sites whose labels the "
                f"model learns from), over {counted(seeds, 'seed')}. Effects "
                f"are measured with {saved.method}, and signals with {saved.signal_method}. "
                f"fedmdmn {saved.version}."
            ),
            cautions=common.cautions,
            findings=findings + common.findings,
            warnings=common.warnings + raised,
            sections={
                **sections,
                "Notes": [*saved.notes],
                **common.sections,
            },
        )

    def _matrices(self) -> Iterator[Block]:
        for key, scale in self.scales.items():
            gains = {name: _gains(target, key) for name, target in self.targets.items()}
            yield from study_pictures.effects(gains, scale, self.canvas)
        yield from study_pictures.transfer(self.saved, self.canvas)

    def _overview(self) -> Finding:
        """Of many targets."""
        said, harmful = [], []
        for key, scale in self.scales.items():
            gains = {name: _gains(target, key) for name, target in self.targets.items()}
            pairs = [(s, t, gain.tone) for t, own in gains.items() for s, gain in own.items()]
            if not pairs:
                continue
            tones = Counter(tone for *_, tone in pairs)
            told = ", ".join(f"{word} in {tones[tone]:,}" for tone, word in EFFECTS.items())
            said.append(f"By {scale.words}, of {counted(len(pairs), 'pair')}: {told}.")
            harmful += [(source, target) for source, target, tone in pairs if tone == "bad"]
        if not said:
            return Finding("No source's effect could be measured.", "The tables give the signals.")
        if not harmful:
            return Finding("No source is clearly hurting any target.", " ".join(said))
        counts = Counter(source for source, _ in dict.fromkeys(harmful)).most_common()
        worst = joined((f"{site} at {counted(count, 'target')}" for site, count in counts), 5)
        return Finding(f"Harm comes from {worst}.", " ".join(said), "bad")

    def _findings(self, name: str, run: RunResult | None) -> Iterator[Finding]:
        target, key = self.targets[name], self.scale.key
        if not target.labelled:
            yield self._suspicion(name)
            return
        yield self._effects(name)
        yield from self._calibration(name)
        if not target.score:
            return
        mean = target.score.mean
        headline = (
            f"With every source, {score_named(key).words} at {name} is {words.score(key, mean)}"
        )
        scored = run.targets.get(name) if run else None
        what, guess = verdicts.guess(scored, key) if scored else ("", None)
        if guess is None:
            yield Finding(f"{headline}.")
            return
        lost = self.saved.sign * (mean - guess) <= 1e-9
        yield Finding(
            headline + (", no better than a simple guess." if lost else "."),
            f"{what} would score {words.score(key, guess)}.",
            "bad" if lost else "plain",
        )

    def _effects(self, name: str) -> Finding:
        gains = _gains(self.targets[name], "effect")
        if not gains:
            return Finding(f"No source's effect on {name} could be measured.")
        if not any(gain.interval for gain in gains.values()):
            cause, mend = "One seed is", "Use --seeds 5."
            if len(self.saved.seeds) > 1:
                cause, mend = "The rows, groups, events or finished runs are", ""
            return Finding(f"{cause} too few to tell which source helps {name}.", mend)
        order = sorted(gains, key=lambda site: gains[site].mean)
        harmful, unclear, helpful = ([s for s in order if gains[s].tone == t] for t in EFFECTS)
        said = [
            f"Without {s}, {self.scale.words} is {self.scale.said(gains[s].reversed())}."
            for s in harmful[:3]
        ]
        if accused := verdicts.accused(self.saved.warnings):
            said.append(f"The labels at {joined(accused)} disagree with those at other sources.")
        if helpful:
            said.append(f"Helpful: {joined(reversed(helpful))}.")
        if unclear:
            said.append(f"Cannot tell: {joined(unclear)}.")
            visible = _least_visible(self.targets[name])
            if least := [visible[site] for site in unclear if site in visible]:
                size = self.scale.number(max(least)) + " points" * self.scale.percent
                said.append(f"An effect of {size} at any of these would most likely have shown.")
        if len(gains) >= 10 and (harmful or helpful) and not self.corrected:
            said.append("About 1 in 20 sources with no effect gets a verdict by chance.")
        if not harmful:
            return Finding(f"No source is clearly hurting {name}.", " ".join(said))
        verb = "is" if len(harmful) == 1 else "are"
        return Finding(f"{joined(harmful, 5)} {verb} hurting {name}.", " ".join(said), "bad")

    def _calibration(self, name: str) -> Iterator[Finding]:
        """A source can leave the order of the risks alone, and spoil their size."""
        gains = _gains(self.targets[name], "brier_effect")
        if harmful := [site for site, gain in gains.items() if gain.tone == "bad"]:
            scale = self.scales["brier_effect"]
            yield Finding(
                f"The risks predicted at {name} are less accurate with {joined(harmful, 5)}.",
                " ".join(
                    f"Without {site}, the Brier score is {scale.said(gains[site].reversed())}."
                    for site in harmful[:3]
                ),
                "bad",
            )

    def _suspicion(self, name: str) -> Finding:
        accused = verdicts.accused(self.saved.warnings)
        return Finding(
            f"{name} has no labels, so neither its score nor any source's effect can be measured.",
            f"The labels at {joined(accused)} disagree with those at other sources: a reason to "
            "check them, but no proof of harm."
            if accused
            else "The table below gives the signals that need no labels there. They can raise a "
            "suspicion about a source, but cannot clear it.",
            "bad" if accused else "plain",
        )

    def _pictures(self, name: str, number: int) -> Iterator[Block]:
        bars = "Bars are 95% intervals, for chance in training only."
        if self.corrected:
            bars = (
                "Bars allow for chance in training and for the target's rows, and hold at 95% for "
                "all of the study's effects together."
            )
        captions: dict[EffectKey, str] = {
            "effect": f"How much better {name} scores with each source than without it. Left of "
            f"the line, the source hurts. {bars}",
            "brier_effect": "The same for the Brier score, which also judges calibration.",
            "shapley": "Each source's mean gain on joining others in a random order. Sources "
            "that can stand in for each other share the credit.",
        }
        for key, caption in captions.items():
            if gains := _gains(self.targets[name], key):
                title = f"{'Shapley value for' if key == 'shapley' else 'Effect on'} {short(name)}"
                figure = forest(gains, self.scales.get(key, self.scale), EFFECTS, title)
                yield self.canvas.picture(f"{key.replace('_', '-')}-{number}", figure, caption)

    def _tables(self, name: str) -> Iterator[Block]:
        target, scale = self.targets[name], self.scale
        sources, gains = target.sources, _gains(target, "effect")
        order = sorted(sources, key=lambda site: gains[site].mean if site in gains else 0)
        columns = {"source": order}
        if gains:
            columns |= {
                "verdict": [EFFECTS[gains[s].tone] if s in gains else "" for s in order],
                scale.label: [scale.number(gains[s].mean) if s in gains else "" for s in order],
                "95% interval": [scale.span(gains[s]) if s in gains else "" for s in order],
            }
        if least := _least_visible(target):
            columns["smallest visible"] = [
                scale.number(least[site]) if site in least else "" for site in order
            ]
        for key, signal in _SIGNALS.items():
            if any(cells := [_figure(sources[s].signals.get(key)) for s in order]):
                columns[signal] = cells
        yield Table(
            list(columns),
            list(zip(*columns.values(), strict=True)),
            "The signals need no labels at the target. A low weight, or a high distance, error or "
            "conflict, is suspect. Likeness and distance cannot see a mistake in labels.",
        )
        agreement = [
            (_SIGNALS[key], *cells)
            for key, own in target.agreement.items()
            if any(cells := [*map(_figure, own.measures)])
        ]
        if agreement:
            yield Table(
                ("signal", "rank correlation", "AUC, harmful sources", "AUC, planted faults"),
                agreement,
                "How well each signal picked out harm. 1 is perfect; chance gives a correlation "
                "of 0 and an AUC of 0.5. A blank is undefined.",
            )
        bound = target.bound
        if bound.source_error is not None and bound.distance is not None:
            yield (
                f"Weighted by likeness to {name}, the sources' own error is "
                f"{words.amount(bound.source_error)} and their distance from it "
                f"{words.amount(bound.distance)}. These are two terms of a bound on its error; "
                "the third cannot be estimated, so their sum is no guarantee."
            )
