"""The rows that a site holds, from the file to what a method and the scoring are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fedmdmn.checks import Accepted
from fedmdmn.core.plan import Plan
from fedmdmn.data.class_codes import named_codes
from fedmdmn.data.features import Features, Index
from fedmdmn.data.harm import harm_features, harm_labels, harm_rows, shifted_rows
from fedmdmn.data.labels import (
    Warnings,
    count_labels,
    encode,
    is_labelled,
    outcomes,
    rare_labels,
    without_rare,
    without_unknown,
)
from fedmdmn.data.partition import cut, independent_units, overlapping, own_split
from fedmdmn.data.reader import Reader, Rows
from fedmdmn.errors import UserError
from fedmdmn.methods import method_class
from fedmdmn.names import fold
from fedmdmn.privacy.counts import Mask
from fedmdmn.privacy.splits import safely_aside, safely_kept
from fedmdmn.protocol.replies import Description
from fedmdmn.scenario import Harm, Scenario
from fedmdmn.seeds import seed_of
from fedmdmn.tasks import TaskName, task_class
from fedmdmn.values import Ints

if TYPE_CHECKING:
    import torch

    from fedmdmn.core.site import Site
    from fedmdmn.models.network import Network


@dataclass(frozen=True)
class Answers:
    """What scores a finished model at a site. No method is given this."""

    rows: Rows
    y: NDArray[Any]
    scored: Index
    """A source's validation rows, or a target's labelled test rows."""
    tested: Index
    """The rows that would be scored if every row had a label."""
    seen_in_training: bool
    unknown: Index = field(default_factory=lambda: np.zeros(0, np.int64))
    """A target's test rows of a class that no source has. They are not among `scored`."""
    warnings: Warnings = field(default_factory=dict)
    unblanked: Callable[[], Features] | None = None
    """Makes a target's features with nothing blanked, for its own predictions; None if alike."""


def _is_target(scenario: Scenario, site: str) -> bool:
    return fold(site) in map(fold, scenario.targets)


def _harms(scenario: Scenario, site: str) -> list[Harm]:
    return [harm for harm in scenario.harm if fold(harm.site) == fold(site)]


def read(reader: Reader[Any], scenario: Scenario, site: str, rows: Rows | None = None) -> Rows:
    """The site's rows, mended and with any planted harm. `rows` are what `reader` gave before."""
    rows = reader.read(site) if rows is None else rows
    if not len(own_split(rows)[0]):
        raise UserError(f'data: the site "{site}" has no rows. Add some, or list it under exclude.')
    rows = replace(rows, least=scenario.privacy.min_count)
    rows = reader.mended(site, rows, Accepted(scenario.accept))
    for harm in _harms(scenario, site):
        rows = harm_rows(harm, rows, reader, scenario.seed)
    return rows


def _mask(rows: Rows, index: Index) -> Mask:
    mask = np.zeros(len(rows), bool)
    mask[index] = True
    return mask


def _blanked(reader: Reader[Any], rows: Rows, among: Index) -> Rows:
    return reader.blanked(rows, _mask(rows, among)) if rows.least > 1 else rows


def _teaching(rows: Rows, task: TaskName, among: Index) -> tuple[Rows, Index]:
    """The rows without their rare labels, and those of `among` that then have one."""
    kept = without_rare(rows, task, _mask(rows, among))
    return kept, among[is_labelled(kept, task)[among]]


def _split(scenario: Scenario, site: str, rows: Rows, lopsided: bool) -> tuple[Index, Index]:
    """The rows open to training and the data set's test rows, after any resample of both."""
    training, tests = own_split(rows)
    task = scenario.data.get("task", "classification")
    shifts = [harm for harm in _harms(scenario, site) if harm.kind == "label-shift"]
    if rows.labels is None or not (lopsided or shifts):
        return training, tests
    strata = task_class(task).strata(rows.labels)
    draws = [shifted_rows(harm, rows, task, scenario.seed) for harm in shifts]
    if lopsided:
        draws.append(lopsided_rows(strata, seed_of(scenario.seed, "lopsided", site), rows.group))
    kept = np.logical_and.reduce(draws)
    if rows.least > 1:
        kept[training] = safely_kept(kept[training], strata[training], rows.patients.of(training))
    return training[kept[training]] if kept[training].any() else training, tests[kept[tests]]


def _set_aside(
    rows: Rows, index: Index, parts: tuple[Index, Index], kinds: Ints, seed: int
) -> tuple[Index, Index]:
    """A `cut` of `index`, mended so that neither part, nor any outcome in training, is too few."""
    if rows.least == 1:
        return parts
    training, aside = (_mask(rows, part)[index] for part in parts)
    spare = np.random.default_rng(seed).permutation(len(index))
    if rows.group is None and rows.recording is not None:  # windows overlap their neighbours
        spare = spare[:0]
    aside = safely_aside(aside, kinds[index], rows.patients.of(index), spare)
    unused = ~(training | _mask(rows, parts[1])[index]) & aside.any()
    return index[~(aside | unused)], index[aside]


def describe(
    reader: Reader[Any], scenario: Scenario, site: str, rows: Rows, lopsided: bool = False
) -> Description:
    """The site's sums, of what the gate leaves. A target's labels are hidden from the reader."""
    task, labels, notices = reader.spec.task, None, []
    training, tests = _split(scenario, site, rows, lopsided)
    resampled = len(training) + len(tests) < len(rows)
    kept = _blanked(reader, rows, training)
    if target := _is_target(scenario, site):
        labelled, kept = int(is_labelled(rows, task).sum()), replace(kept, labels=None)
    else:
        count_labels(site, rows, task)  # which refuses labels that cannot be read
        kept, training = _teaching(kept, task, training)
        notices = rare_labels(site, rows, kept, task)
    if resampled:
        kept = reader.select(kept, np.union1d(training, tests)) or kept
    if not target:
        labels, labelled = count_labels(site, kept, task), int(is_labelled(kept, task).sum())
    summary = replace(reader.summarise(site, kept), label_codes=named_codes(rows, labels))
    return Description(
        site=site,
        rows=len(kept),
        training=len(training),
        labelled=min(labelled, len(kept)),
        labels=labels,
        summary=replace(summary, notices=[*summary.notices, *rows.mends, *notices]),
    )


def features_of(
    reader: Reader[Any], plan: Plan, name: str, rows: Rows, network: Network
) -> Features:
    """The rows as the network's encoder takes them."""
    features = reader.transform(name, replace(rows, labels=None), plan.inputs)
    for harm in _harms(plan.scenario, name):
        features = harm_features(harm, features, plan.scenario.seed)
    return network.through_stem(features)


def prepare(
    reader: Reader[Any], plan: Plan, name: str, rows: Rows, device: torch.device, oracle: bool
) -> tuple[Site, Answers]:
    """Preprocess and split the rows. With `oracle`, a target trains on its unscored labels."""
    from fedmdmn.core.site import Site, Source  # not above, since `check` needs no PyTorch

    scenario, network = plan.scenario, plan.network(device)
    task, target = plan.labels.task, name in plan.targets
    training, tests = _split(scenario, name, rows, name in plan.lopsided)
    if target:
        rows, unknown, warnings = without_unknown(rows, plan.labels)
    else:
        rows, training = _teaching(rows, task, training)
    y, seed = encode(rows, plan.labels), seed_of(scenario.seed, "split", name)
    gap, unit = overlapping(reader.spec, plan.inputs), independent_units(rows)
    for harm in _harms(scenario, name):
        y, training = harm_labels(harm, y, training, plan.labels, scenario.seed)

    whose: dict[str, Any] = {"unit": unit, "group": rows.group, "least": rows.least}

    def common(training: Index) -> tuple[str, Plan, Network, Features, Index]:
        features = features_of(reader, plan, name, _blanked(reader, rows, training), network)
        return name, plan, network, features, training

    if not target:
        parts = cut(rows, training, scenario.train.validation, seed, gap, y)
        rest, validation = _set_aside(rows, training, parts, outcomes(rows, task), seed)
        if not method_class(scenario.method).sums_every_row(plan, len(training)):
            training = rest

        def complete() -> Index:
            return reader.complete(_blanked(reader, rows, training), training)

        source = Source(*common(training), **whose, y=y, validation=validation, complete=complete)
        scored = training if plan.every_row else validation
        return source, Answers(rows, y, scored, scored, plan.every_row)

    if not len(tests):
        share = scenario.train.holdout or 0.5 * oracle
        parts = cut(rows, training, share, seed, gap, y if oracle else None)
        training, tests = _set_aside(rows, training, parts, np.zeros(len(rows), np.int64), seed)
    labelled = is_labelled(rows, task)
    tested = tests if len(tests) else training
    asked = method_class(scenario.method).labels_asked(scenario)
    given = _handed_over(y, training[labelled[training]], asked, seed)
    unseen = labelled & ~rows.patients.whole(np.isin(np.arange(len(rows)), given))
    scored, unknown_rows = tested[unseen[tested]], tested[unknown[tested]]
    changed = rows.least > 1 and plan.inputs.modality not in ("image", "signal")
    whole = partial(features_of, reader, plan, name, rows, network) if changed else None
    tested = training if rows.patients.few(_mask(rows, tested)) else tested
    answers = Answers(rows, y, scored, tested, not len(tests), unknown_rows, warnings, whole)
    if not oracle:
        known = dict(zip(given.tolist(), y[given].tolist(), strict=True))
        return Site(*common(training), **whose, handed_over=known), answers
    training = _teaching(rows, task, training)[1]
    if not (len(training) and len(tests)):
        mend = " Add recordings of each class, or set data.split: time." if gap is None else ""
        raise UserError(f'method: oracle needs labelled rows at the target "{name}".{mend}')
    return Source(*common(training), **whose, y=y, validation=tests[:0]), answers


def _handed_over(y: NDArray[Any], labelled: Index, count: int, seed: int) -> Index:
    """Up to `count` of the `labelled` rows of each class, at random."""
    drawn = np.random.default_rng(seed).permutation(labelled if count else labelled[:0])
    return np.concatenate([drawn[:0], *(drawn[y[drawn] == k][:count] for k in np.unique(y[drawn]))])


def lopsided_rows(strata: Ints, seed: int, group: Ints | None = None) -> NDArray[np.bool_]:
    """Which rows stay: all of one stratum, a fifth of another, and shares between of the rest.

    A group stays or goes with its first row.
    """
    if group is not None:
        _, first, member = np.unique(group, return_index=True, return_inverse=True)
        return lopsided_rows(strata, seed)[first[member]]
    rng = np.random.default_rng(seed)
    shares = rng.permutation(np.geomspace(1, 0.2, int(strata.max()) + 1))
    return np.asarray(rng.random(len(strata)) < shares[strata])
