"""Faults planted at a source, to see whether a method or a study finds them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.data.features import Features, Index, tensor
from fedmdmn.data.labels import is_labelled
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import UserError, suggestion
from fedmdmn.names import fold
from fedmdmn.scenario import Harm
from fedmdmn.seeds import seed_of
from fedmdmn.tasks import TaskName, task_class
from fedmdmn.tasks.classes import class_numbers, classes_of
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Ints

if TYPE_CHECKING:
    from torch import Tensor


def _struck(harm: Harm, count: int, seed: int) -> tuple[NDArray[np.bool_], np.random.Generator]:
    """The share `strength` of rows. A stronger harm strikes every row that a weaker one does."""
    rng = np.random.default_rng(seed_of(seed, "harm", harm.site, harm.kind))
    return rng.permutation(count) < round(harm.strength * count), rng


def harm_rows(harm: Harm, rows: Rows, reader: Reader[Any], seed: int) -> Rows:
    """Plant a fault in rows as read, so that preprocessing sees it as it would a real one."""
    if harm.classes and harm.kind not in ("swap-classes", "shift-classes", "class-skew"):
        raise UserError(f"harm.classes: {harm.kind} takes no classes. Remove the key.")
    if harm.kind != "unit-mix-up":
        if harm.column:
            raise UserError(f"harm.column: {harm.kind} takes no column. Remove the key.")
        return rows
    if not hasattr(reader, "scale_column"):
        raise UserError("harm: unit-mix-up needs a table. Use feature-noise on other data.")
    struck, _ = _struck(harm, len(rows), seed)
    return replace(rows, x=reader.scale_column(rows, harm.column, harm.factor, struck).x)


def shifted_rows(harm: Harm, rows: Rows, task: TaskName, seed: int) -> NDArray[np.bool_]:
    """Which rows stay, so that the odds of the highest outcome against the lowest are multiplied.

    The inputs of each outcome are as they were, and a stronger shift keeps fewer of the same rows.
    A group stays or goes with its first row. A row with no label goes.
    """
    if harm.factor <= 0:
        raise UserError("harm.factor: label-shift multiplies odds, so give a number above 0.")
    labelled = np.flatnonzero(is_labelled(rows, task))
    assert rows.labels is not None
    units = labelled if rows.group is None else rows.group[labelled]
    _, first, member = np.unique(units, return_index=True, return_inverse=True)
    rank = _ranks(rows.labels[labelled], task)[first]
    share = harm.factor ** (harm.strength * rank / max(rank.max(), 1))
    rng = np.random.default_rng(seed_of(seed, "harm", harm.site, harm.kind))
    place = np.empty(len(rank))
    for own in (rank == each for each in np.unique(rank)):
        place[own] = (rng.permutation(own.sum()) + 0.5) / own.sum()
    return np.isin(np.arange(len(rows)), labelled[(place < share / share.max())[member]])


def _ranks(raw: NDArray[Any], task: TaskName) -> Ints:
    """The classes in their order; or 1 for an event, or for a quantity above the median."""
    if task != "classification":
        return np.asarray(task_class(task).strata(raw) == 1, dtype=np.int64)
    spellings, inverse = np.unique(raw.astype(str), return_inverse=True)
    numbers = class_numbers(classes_of(Counter(spellings.tolist())))
    return np.array([numbers[fold(name)] for name in spellings])[inverse]


def _numbers(harm: Harm, labels: Labels) -> list[int]:
    known = [fold(name) for name in labels.classes]
    for name in harm.classes:
        if fold(name) not in known:
            mend = suggestion(name, labels.classes, "Classes")
            raise UserError(f'harm.classes: no class named "{name}". {mend}')
    return list(dict.fromkeys(known.index(fold(name)) for name in harm.classes))


def harm_labels(
    harm: Harm, y: NDArray[Any], index: Index, labels: Labels, seed: int
) -> tuple[NDArray[Any], Index]:
    """Plant a fault in encoded labels. Returns them, and the rows of `index` that remain."""
    struck, rng = _struck(harm, len(y), seed)
    if harm.kind in ("feature-noise", "unit-mix-up", "label-shift"):
        return y, index
    if harm.kind in ("label-noise", "unrelated"):
        noise = rng.integers(labels.outputs, size=len(y)) if labels.classes else rng.permutation(y)
        return np.where(struck, noise.T, y.T).T, index
    if not labels.classes:
        raise UserError(f"harm: {harm.kind} needs classes. Use label-noise for {labels.task}.")
    chosen = _numbers(harm, labels)
    if harm.kind == "class-skew":
        favoured = np.isin(y, chosen or range(max(1, labels.outputs // 2)))
        kept = index[(favoured | ~struck)[index]]
        if not len(kept):
            raise UserError(f'harm: class-skew leaves "{harm.site}" no rows. Lower its strength.')
        return y, kept
    cycle = chosen or ([0, 1] if harm.kind == "swap-classes" else list(range(labels.outputs)))
    if len(cycle) < 2 or (harm.kind == "swap-classes" and len(cycle) != 2):
        raise UserError(f"harm.classes: name two classes for {harm.kind}, or none.")
    mapping = np.arange(labels.outputs)
    mapping[cycle] = np.roll(cycle, -1)
    return np.where(struck, mapping[y], y), index


@dataclass(frozen=True)
class _Noisy:
    """Each row mixed with its own fixed noise, of the site's mean and spread."""

    clean: Features
    share: NDArray[np.float32]
    seed: int
    mean: float
    spread: float

    def __len__(self) -> int:
        return len(self.clean)

    def take(self, index: Index) -> Tensor:
        x = self.clean.take(index)
        draws = [np.random.default_rng([self.seed, i]).standard_normal(x.shape[1:]) for i in index]
        noise = x.new_tensor(np.stack(draws)) * self.spread + self.mean
        return x.lerp(noise, tensor(self.share[index]).view(-1, *[1] * (x.ndim - 1)))


@dataclass(frozen=True)
class _Scrambled:
    """Struck rows with their values in another, fixed order: alike in scale alone."""

    clean: Features
    struck: NDArray[np.bool_]
    order: Tensor

    def __len__(self) -> int:
        return len(self.clean)

    def take(self, index: Index) -> Tensor:
        x = self.clean.take(index)
        struck = tensor(self.struck[index])
        x[struck] = x.flatten(1)[:, self.order].view(x.shape)[struck]
        return x


def harm_features(harm: Harm, features: Features, seed: int) -> Features:
    """Plant a fault in preprocessed inputs."""
    if harm.kind not in ("feature-noise", "unrelated"):
        return features
    struck, rng = _struck(harm, len(features), seed)
    sample = features.take(np.arange(min(len(features), 256)))
    if harm.kind == "unrelated":
        return _Scrambled(features, struck, tensor(rng.permutation(sample[0].numel())))
    if not sample.is_floating_point():
        raise UserError("harm: feature-noise does not apply to tokens. Use unrelated.")
    share = np.full(len(features), harm.strength, dtype=np.float32)
    noise_seed = int(rng.integers(2**62))
    return _Noisy(features, share, noise_seed, float(sample.mean()), 2 * float(sample.std()))
