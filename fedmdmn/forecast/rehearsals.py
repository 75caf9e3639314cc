"""Sources take turns posing as the target. The real targets take no part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from fedmdmn.core.defaults import schedule_of
from fedmdmn.core.method import Anchored
from fedmdmn.core.plan import Plan
from fedmdmn.errors import UserError
from fedmdmn.forecast.asking import expectations, spread_of
from fedmdmn.forecast.auto import Candidate
from fedmdmn.forecast.implied import Implied
from fedmdmn.forecast.replies import Expectation, Truth
from fedmdmn.methods import UNADAPTED, method_class
from fedmdmn.methods.blend import Blended, BlendOptions
from fedmdmn.models.predictor import Model
from fedmdmn.privacy.masks import FEWEST, blocks
from fedmdmn.seeds import seed_of
from fedmdmn.server.federation import Federation
from fedmdmn.server.fit import Fit
from fedmdmn.values import Json

R = TypeVar("R", bound=BaseModel)
FITS, MOST_ALONE = 3, 5
"""Up to `MOST_ALONE` sources each pose in a fit of their own. More share `FITS` fits."""
TOGETHER, TOGETHER_IF_ADAPTING = 8, 4
"""The most that pose in one fit. A method that adapts serves each target worse, the more it has."""
SELF_TRAINED = 6
"""The rehearsals of a method that fits itself to its targets, if one poses at a time."""


class Rehearsal(BaseModel):
    site: str
    method: str
    variant: str
    """The method and what `auto` changed of the scenario, in words."""
    lopsided: bool
    n: int
    implied: dict[str, Implied]
    truth: Truth


class Rehearsed(BaseModel):
    """What one fit gave, or why it could not be made."""

    rehearsals: list[Rehearsal] = []
    refused: str | None = None


class Memory:
    """The rehearsals already made, by a key. A run's is on disk, and so outlasts a kill."""

    def __init__(self) -> None:
        self.fits: dict[str, Rehearsed] = {}

    def recall(self) -> None:
        """Called before any rehearsal is looked for."""

    def keep(self, fits: Mapping[str, Rehearsed]) -> None:
        self.fits.update(fits)

    def train(self, fit: Fit, key: str) -> None:
        """Train a fit to its end, from wherever it had got to."""
        fit.train()

    def once(self, key: str, form: type[R], make: Callable[[], R]) -> R:
        """What `make` gives, or gave before."""
        return make()


@dataclass(frozen=True)
class Fold:
    posing: tuple[str, ...]
    lopsided: bool = False


def folds(plan: Plan, together: int, fits: int = FITS) -> list[Fold]:
    """Who poses in each fit. Of many sources, larger ones are likelier to be drawn."""
    rows = {site: plan.rows[plan.index[site]] for site in plan.sources}
    if lots := lots_of(plan):
        return _folds_of_lots(lots, together, fits)
    if len(rows) <= MOST_ALONE:
        return [Fold((site,)) for site in rows] * (len(rows) > 1)
    rng = np.random.default_rng(seed_of(plan.scenario.seed, "rehearsals"))
    waits = dict(zip(rows, rng.exponential(1 / np.sqrt(list(rows.values()))), strict=True))
    drawn = sorted(rows, key=waits.__getitem__)[: fits * together]
    drawn.sort(key=rows.__getitem__)  # so that no fit lacks all the large ones
    return [Fold(tuple(drawn[start::fits])) for start in range(fits)]


def lots_of(plan: Plan) -> list[tuple[str, ...]]:
    """Under masks, the sources that leave a fit together, so that no total can single one out.

    There are none where the sources are too few for two lots.
    """
    lots = blocks(sorted(plan.sources, key=lambda site: -plan.rows[plan.index[site]]))
    return lots if plan.scenario.privacy.masks and len(lots) > 1 else []


def _folds_of_lots(lots: list[tuple[str, ...]], together: int, fits: int) -> list[Fold]:
    """Each fold's sources are of its own few lots."""
    count = min(fits, len(lots))
    each = max(min(together // FEWEST, len(lots) // count), 1)
    pools = [sum(lots[first::count][:each], ()) for first in range(count)]
    turns = (pools[fit % count][fit // count * together :][:together] for fit in range(fits))
    return [Fold(posing) for posing in turns if posing]


def lifelike_folds(plan: Plan) -> list[Fold]:
    """For a self-training method: no more pose in a fit than the real one has targets.

    Shared among four targets, such a method can lose all that it gains at one.
    """
    together = min(len(plan.targets) or 1, TOGETHER_IF_ADAPTING)
    return folds(plan, together, max(FITS, SELF_TRAINED // together))


def unadapted(candidate: Candidate) -> Candidate | None:
    """Whose probabilities to believe, if self-training has spoilt the candidate's own."""
    spoilt = method_class(candidate.method).self_trains
    return replace(candidate, method=UNADAPTED) if spoilt else None


class Rehearser:
    """Makes each rehearsal once. `roles` are the real fit's, as `Federation.enrol` takes them.

    `on_fit` hears how many fits are made, and how many are planned.
    """

    def __init__(
        self,
        federation: Federation,
        roles: Mapping[str, Any] | None = None,
        memory: Memory | None = None,
        on_fit: Callable[[int, int], None] = lambda made, planned: None,
    ) -> None:
        self.federation, self.roles, self.on_fit = federation, dict(roles or {}), on_fit
        self.memory = memory or Memory()
        self._plans: dict[Candidate, Plan] = {}
        self._made = self._planned = 0

    def keys(self, candidate: Candidate) -> dict[str, Any]:
        """For the candidate's real fit."""
        own: Json = {key: self.roles[key] for key in ("data", "options") if key in self.roles}
        return self.roles | candidate.keys(self.federation.scenario.model_copy(update=own))

    def plan(self, candidate: Candidate) -> Plan:
        if candidate not in self._plans:
            self._plans[candidate] = self.federation.enrol(**self.keys(candidate)).plan
        return self._plans[candidate]

    def usual_folds(self, candidate: Candidate) -> list[Fold]:
        method, plan = method_class(candidate.method), self.plan(candidate)
        if method.self_trains:
            return lifelike_folds(plan)
        shares_a_network = method.adapts and dict(candidate.options).get("network", True)
        return folds(plan, TOGETHER_IF_ADAPTING if shares_a_network else TOGETHER)

    def expect(self, fits: int) -> None:
        """Say that so many more fits may follow, for the sake of the progress shown."""
        self._planned = self._made + fits

    def rehearse(self, candidate: Candidate, among: Sequence[Fold]) -> Rehearsed:
        """Every fold's rehearsals. A fold that cannot be fitted is passed over, with its reason.

        A candidate that does not suit the real fit raises `UserError`.
        """
        self.plan(candidate)
        if not among:
            return Rehearsed()
        self.memory.recall()
        self._planned = max(self._planned, self._made + len(among))
        self.on_fit(self._made, self._planned)
        self.federation.together(*(partial(self._make, candidate, fold) for fold in among))
        return self.made(candidate, among)

    def made(self, candidate: Candidate, among: Sequence[Fold]) -> Rehearsed:
        fits = [fit for fold in among if (fit := self.memory.fits.get(_key(candidate, fold)))]
        return Rehearsed(
            rehearsals=[each for fit in fits for each in fit.rehearsals],
            refused=next((fit.refused for fit in fits if fit.refused), None),
        )

    def separate_anchor(self, fit: Fit, roles: Mapping[str, Any], key: str) -> Model | None:
        """Train an unadapted model for a self-training fit whose method makes none itself."""
        if not fit.method.self_trains or isinstance(fit.method, Anchored):
            return None
        keys = {**roles, **schedule_of(fit.plan.scenario), "method": UNADAPTED}
        anchor = self.federation.begin(self.federation.enrol(**keys))
        self.memory.train(anchor, f"{key} anchor")
        anchor.forget()
        return anchor.model

    def _make(self, candidate: Candidate, fold: Fold) -> None:
        if (key := _key(candidate, fold)) not in self.memory.fits:
            try:
                self._score(candidate, fold)
            except UserError as error:  # as when only the posing source has some class
                self.memory.keep({key: Rehearsed(refused=str(error))})
        self._made += 1
        self.on_fit(self._made, self._planned)

    def _score(self, candidate: Candidate, fold: Fold) -> None:
        """Keep one fit's rehearsals, and those of its anchor if it has one."""
        federation, plan, key = self.federation, self.plan(candidate), _key(candidate, fold)
        roles = self.keys(candidate) | schedule_of(plan.scenario)
        out = {site for lot in lots_of(plan) if set(lot) & set(fold.posing) for site in lot}
        sources = [site for site in plan.sources if site not in out]
        roles |= {"sources": sources, "targets": fold.posing, "lopsided": fold.lopsided}
        roles["left_out"] = plan.inputs.preprocessing.get("left_out", ())
        fit = federation.begin(federation.enrol(**roles))
        with fit.held():
            separate = federation.together(
                lambda: self.separate_anchor(fit, roles, key), lambda: self.memory.train(fit, key)
            )[0]
            anchor = anchor_of(fit, separate)
            spread = spread_of(fit, anchor or fit.model)
            own = expectations(fit, fit.model, anchor, spread, posing=True)
            found = {key: _rehearsed(candidate, fold, own)}
            if anchor and (plain := unadapted(candidate)):
                own = expectations(fit, anchor, None, spread, posing=True)
                found[_key(plain, fold)] = _rehearsed(plain, fold, own)
            if isinstance(blend := fit.method, Blended):
                for lesser in candidate.lesser():
                    options = BlendOptions(**self.keys(lesser)["options"][blend.name])
                    own = expectations(fit, blend.model_with(options), None, spread, posing=True)
                    found[_key(lesser, fold)] = _rehearsed(lesser, fold, own)
            self.memory.keep(found)
            fit.forget()


def anchor_of(fit: Fit, separate: Model | None) -> Model | None:
    """A finished fit's unadapted model, if self-training has spoilt its own probabilities."""
    if not isinstance(fit.method, Anchored):
        return separate
    anchor = fit.method.unadapted(fit.server)
    return replace(anchor, shared=anchor.shared | fit.baseline_of(anchor))


def _rehearsed(candidate: Candidate, fold: Fold, replies: Mapping[str, Expectation]) -> Rehearsed:
    common = {"method": candidate.method, "variant": candidate.words, "lopsided": fold.lopsided}
    return Rehearsed(
        rehearsals=[
            Rehearsal.model_validate(common | dict(reply) | {"site": site})
            for site, reply in replies.items()
            if reply.truth
        ]
    )


def _key(candidate: Candidate, fold: Fold) -> str:
    return repr((candidate.words, fold.posing, fold.lopsided))
