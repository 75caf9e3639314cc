"""Which columns differ between a target and the sources, and how far each moves the predictions."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveInt
from scipy.special import ndtri
from torch import Tensor

from fedmdmn.data.features import Features, Index
from fedmdmn.data.reader import Input
from fedmdmn.models.predictor import Predictor
from fedmdmn.moments import mean_and_variance
from fedmdmn.moments import moments as sums_of
from fedmdmn.results.sites import ShiftedColumn
from fedmdmn.seeds import thinned
from fedmdmn.tasks.task import Task
from fedmdmn.values import Floats

SMALLEST = 0.25
"""In standard deviations: a common line between a balanced covariate and an unbalanced one."""
FALSE_ALARMS = 0.01
"""The chance that a target drawn from the sources has any column listed."""
MOST_COLUMNS = 30


class Moments(BaseModel):
    """Of each input, as the model gets it."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    rows: PositiveInt
    """How many independent rows they rest on."""
    means: list[float]
    variances: list[NonNegativeFloat]

    def in_own_units(self, inputs: Sequence[Input]) -> "Moments":
        means, scales = np.array([(each.mean, each.scale) for each in inputs]).T
        return Moments(
            rows=self.rows,
            means=(means + scales * self.means).tolist(),
            variances=(scales**2 * self.variances).tolist(),
        )


class Profile(BaseModel):
    """What the comparison knows of a site, or of all the sources together."""

    inputs: Moments
    values: Moments
    """The same before scaling."""
    missing: dict[str, float]
    """By column, the share of rows that have no value."""


class Move(BaseModel):
    """Takes one column's inputs back to the sources' mean and spread."""

    inputs: list[int]
    factors: list[float]
    shifts: list[float]
    noises: list[float]
    """The spread to give an input that has none left."""


@dataclass(frozen=True)
class Shift:
    column: str
    difference: float
    missing: float
    move: Move


def moments(features: Features, index: Index, groups: np.ndarray | None) -> Moments:
    index = index[thinned(len(index), 8192)]
    chunks = np.array_split(index, -(-len(index) // 1024))
    means, variances = mean_and_variance(sums_of(features.take(part).numpy()) for part in chunks)
    rows = len(index) if groups is None else len(np.unique(groups[index]))
    return Moments(rows=rows, means=means.tolist(), variances=variances.tolist())


def pooled(profiles: Sequence[Profile], rows: Sequence[int]) -> Profile:
    """The sources as one, each weighed by its `rows`."""
    weights = np.array(rows) / sum(rows)

    def joined(parts: list[Moments]) -> Moments:
        means, variances = mean_and_variance(
            {"count": [n], "mean": part.means, "squares": n * np.array(part.variances)}
            for n, part in zip(rows, parts, strict=True)
        )
        return Moments(
            rows=max(1, round(1 / (weights**2 / [part.rows for part in parts]).sum())),
            means=means.tolist(),
            variances=variances.tolist(),
        )

    columns = sorted({column for profile in profiles for column in profile.missing})
    return Profile(
        inputs=joined([profile.inputs for profile in profiles]),
        values=joined([profile.values for profile in profiles]),
        missing={c: weights @ [p.missing.get(c, 0) for p in profiles] for c in columns},
    )


def _move(where: list[int], numeric: bool, own: Moments, usual: Moments) -> Move:
    mean, wanted_mean = (np.array([m.means[i] for i in where]) for m in (own, usual))
    spread, wanted = (np.sqrt([m.variances[i] for i in where]) for m in (own, usual))
    flat = spread <= 1e-4 * wanted
    factors = np.where(numeric & ~flat, wanted / np.maximum(spread, 1e-12), 1)
    return Move(
        inputs=where,
        factors=factors.tolist(),
        shifts=(wanted_mean - factors * mean).tolist(),
        noises=(wanted * flat.all()).tolist(),
    )


def shifts(inputs: Sequence[Input], target: Profile, sources: Profile) -> list[Shift]:
    """The columns whose mean or share of gaps differs by more than chance, and enough to matter.

    Past `MOST_COLUMNS`, those that differ most.
    """
    own, usual = target.values, sources.values
    chance = -ndtri(FALSE_ALARMS / (4 * len(inputs))) * (1 / own.rows + 1 / usual.rows) ** 0.5

    def standardised(
        gap: Floats, variances: Floats, own_variances: Floats
    ) -> tuple[Floats, Floats]:
        """The difference, and the same where it counts. Rare values give large ones by chance."""
        wider = np.sqrt(np.maximum(variances, own_variances)) + 1e-9
        difference = gap / np.where(variances > 1e-12 * wider**2, np.sqrt(variances), wider)
        return difference, abs(difference) * (abs(difference) > SMALLEST) * (
            abs(gap) > chance * wider
        )

    gaps = np.subtract(own.means, usual.means)
    differences, sizes = standardised(gaps, np.array(usual.variances), np.array(own.variances))
    columns = defaultdict(list)
    for i, each in enumerate(inputs):
        columns[each.column].append(i)
    here, there = (np.array([p.missing.get(c, 0.0) for c in columns]) for p in (target, sources))
    emptier = standardised(here - there, there * (1 - there), here * (1 - here))[1] * (here > there)
    found = []
    for (column, where), missing, gappy in zip(columns.items(), here, emptier, strict=True):
        plain = [i for i in where if not inputs[i].curve]
        if size := max(sizes[plain].max(), gappy):
            most = plain[int((sizes if sizes[plain].any() else abs(differences))[plain].argmax())]
            move = _move(where, inputs[most].category is None, target.inputs, sources.inputs)
            found.append((size, Shift(column, float(differences[most]), float(missing), move)))
    return [shift for _, shift in sorted(found, key=lambda pair: -pair[0])[:MOST_COLUMNS]]


@dataclass(frozen=True)
class _Moved:
    features: Features
    move: Move

    def __len__(self) -> int:
        return len(self.features)

    def take(self, index: Index) -> Tensor:
        x, move = self.features.take(index).clone(), self.move
        factors, shifts, noises = (
            x.new_tensor(v) for v in (move.factors, move.shifts, move.noises)
        )
        normal = np.random.default_rng(index[0]).normal(size=(len(index), len(move.inputs)))
        x[:, move.inputs] = x[:, move.inputs] * factors + shifts + noises * x.new_tensor(normal)
        return x


def effects(
    task: Task, predictor: Predictor, features: Features, index: Index, moves: Sequence[Move]
) -> list[float]:
    """How far each move changes a row's prediction, on average.

    With classes that is the probability that changes hands.
    """
    index = index[thinned(len(index), 1024)]

    def predicted(rows: Features) -> Floats:
        return task.decode(predictor.outputs(rows, index)).reshape(len(index), -1)

    before = predicted(features)
    changes = (abs(predicted(_Moved(features, move)) - before).sum(axis=1) for move in moves)
    return [float(change.mean()) / min(before.shape[1], 2) for change in changes]


def shifted(
    found: Sequence[Shift], effects_of: Callable[[list[Move]], list[float]]
) -> list[ShiftedColumn]:
    """A target's `shifted`, in order of effect."""
    effects = effects_of([shift.move for shift in found]) if found else []
    return [
        ShiftedColumn(
            column=shift.column,
            difference=round(shift.difference, 3),
            missing=round(shift.missing, 4),
            effect=float(f"{effect:.4g}"),
        )
        for shift, effect in sorted(zip(found, effects, strict=True), key=lambda pair: -pair[1])
    ]


def profile_of(
    found: Moments, inputs: Sequence[Input], missing: Mapping[str, int], rows: int
) -> Profile:
    shares = {column: count / rows for column, count in missing.items()}
    return Profile(inputs=found, values=found.in_own_units(inputs), missing=shares)
