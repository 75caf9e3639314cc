"""Before private training: the sources' sizes, class shares and scaling, from noised sums."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
import torch

from fedmdmn.core.exchange import Payload, PerSite, Total, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader
from fedmdmn.data.features import Index
from fedmdmn.data.tables import public
from fedmdmn.data.tables.plans import plans_of
from fedmdmn.data.tables.public import REACH
from fedmdmn.methods.private.cohort import Charge, Cohort, site_weights
from fedmdmn.models.network import Network
from fedmdmn.values import Floats

COUNTS, SHARES, MOMENTS, PASSES = 0.03, 0.03, 0.04, 2
"""Shares of the allowance. Moments are taken again in the units that the pass before gave."""
_KIND = "noised sums"


@dataclass(frozen=True)
class Taken:
    plan: Plan
    """With noised counts, class shares and scaling in the place of the codebook's guesses."""
    means: Floats
    """Of each input: a category's share, and 0 for a number."""
    variance: float
    """Of all the inputs together."""


class Census(Part):
    name = "census"

    def __init__(self, plan: Plan, network: Network) -> None:
        super().__init__(plan, network)
        self.columns = list(plans_of(plan.inputs).values())
        self.levels = np.concatenate([[len(c.categories)] * c.width for c in self.columns])
        """For each input, its column's categories; 0 for a number."""
        self.is_number = self.levels == 0
        self.numbers = int(self.is_number.sum()) + (not plan.labels.classes)
        self.sizes |= {"inputs": len(self.levels), "moments": 2 * self.numbers}

    @property
    def cost(self) -> float:
        return COUNTS + SHARES + PASSES * MOMENTS * bool(self.numbers)

    def take(self, server: Server) -> Taken:
        plan = self._counted(server)
        shares = self._shares(server, plan)
        filled = np.append(shares[self.is_number], [1] * (not plan.labels.classes))
        centre, scale = self._scaling(server, plan, filled)
        guesses = [column.shared for column in self.columns if not column.categories]
        guesses += [(plan.labels.mean, plan.labels.scale)] * (not plan.labels.classes)
        middle, unit = np.array(guesses).reshape(-1, 2).T
        found, labels = np.stack([middle + unit * centre, unit * scale], axis=1), plan.labels
        if not labels.classes:
            found, (mean, spread) = found[:-1], found[-1].tolist()
            labels = labels.model_copy(update={"mean": mean, "scale": spread})
        layout = open_reader(plan.scenario.data).layout  # type: ignore[attr-defined]
        inputs = public.inputs_of(layout, plan.sites, found)
        means = shares * ~self.is_number
        variance = float((shares * (1 - means)).sum())
        return Taken(_changed(plan, inputs=inputs, labels=labels), means, variance)

    def _counted(self, server: Server) -> Plan:
        plan, charge = self.plan, Charge(self.plan, COUNTS)
        counts = server.sum(self.count, charge(1), sites=plan.sources).each("sum")
        sizes = dict(
            zip(plan.sources, counts.sum(dim=1).round().clamp(min=1).tolist(), strict=True)
        )
        plan = _changed(plan, rows=tuple(int(sizes.get(site, 1)) for site in plan.sites))
        if not plan.labels.classes:
            return plan
        weights = site_weights(plan, 2 * charge.noise)[~plan.is_target()]
        shares = (weights @ counts).clamp(min=max(charge.noise * float(weights.norm()), 1e-6))
        labels = plan.labels.model_copy(update={"shares": tuple((shares / shares.sum()).tolist())})
        return _changed(plan, labels=labels)

    def _shares(self, server: Server, plan: Plan) -> Floats:
        """Of each category, and of each number's filled cells. Noise draws them towards a guess."""
        charge, length = Charge(plan, SHARES), sqrt(len(self.columns))
        weights = site_weights(plan, 2 * length * charge.noise)
        found = server.sum(self.shares, charge(length), sites=plan.sources, weights=weights)["sum"]
        guess = 1 / np.maximum(self.levels, 1)
        trust = _trust(0.4 * np.minimum(guess, 0.5), length * charge.noise * float(weights.norm()))
        return np.asarray(guess + trust * (found.numpy() - guess)).clip(0, 1)

    def _scaling(self, server: Server, plan: Plan, filled: Floats) -> tuple[Floats, Floats]:
        """Each number's mean and standard deviation, in the units of the codebook's guess."""
        centre, scale, doubt = np.zeros(self.numbers), np.ones(self.numbers), np.ones(self.numbers)
        charge, length, filled = Charge(plan, MOMENTS), sqrt(2 * self.numbers), filled.clip(0.02)
        weights = site_weights(plan, REACH * length * charge.noise)
        error = length * charge.noise * float(weights.norm()) / filled
        for done in range(PASSES * bool(self.numbers)):
            asked = charge(length, centre=centre, scale=scale, done=np.array(done))
            found = server.sum(self.moments, asked, sites=plan.sources, weights=weights)["sum"]
            first, second = REACH * found.numpy().reshape(2, -1) / filled
            trust = _trust(doubt, REACH * scale * error)
            moved, square, blur = trust * first, REACH * (second + REACH) / 2, REACH**2 * error / 2
            variance = 1 + _trust(1.0, blur) * (square - moved**2 - 1)
            centre, doubt = (centre + scale * moved).clip(-REACH, REACH), doubt * np.sqrt(1 - trust)
            scale = scale * np.sqrt(variance.clip(blur.clip(1e-4, 1), REACH**2))
        return centre, scale

    @exchange("count", sum=PerSite(_KIND, ("outputs",), torch.float64))
    def count(self, site: Cohort, inbox: Payload) -> Payload:
        """Patients with a label, by class."""
        classes = np.arange(self.plan.labels.outputs)

        def of_rows(index: Index) -> Floats:
            own = site.y[index, None] == classes if self.plan.labels.classes else 1
            return np.asarray(own * site.labelled[index, None])

        return site.release("count", inbox, of_rows)

    @exchange("shares", sum=Total(_KIND, ("inputs",), torch.float64))
    def shares(self, site: Cohort, inbox: Payload) -> Payload:
        """Those patients by category, and with a value for each number."""

        def of_rows(index: Index) -> Floats:
            has = site.features.take(index).numpy().copy()
            has[:, self.is_number] = ~np.isnan(site.numbers[index])
            return np.asarray(has * site.labelled[index, None])

        return site.release("shares", inbox, of_rows)

    @exchange("moments", sum=Total(_KIND, ("moments",), torch.float64))
    def moments(self, site: Cohort, inbox: Payload) -> Payload:
        """Each number, then its square, both brought to between -1 and 1."""

        def of_rows(index: Index) -> Floats:
            values = site.numbers[index]
            if not self.plan.labels.classes:
                values = np.column_stack([values, site.y[index]])
            z = (values.clip(-REACH, REACH) - inbox["centre"].numpy()) / inbox["scale"].numpy()
            z = (z / REACH).clip(-1, 1)
            both = np.nan_to_num(np.hstack([z, 2 * z**2 - 1]))
            return np.where(site.labelled[index, None], both, 0)

        return site.release("moments", inbox, of_rows)


def _trust(doubt: Floats | float, noise: Floats | float) -> Floats:
    """The weight of a noised figure against a guess, given the standard deviation of each."""
    return np.asarray(doubt**2 / (doubt**2 + noise**2))


def _changed(plan: Plan, **fields: object) -> Plan:
    """Not `model_copy`, which would keep the task that the old labels made."""
    return Plan.model_validate({name: getattr(plan, name) for name in Plan.model_fields} | fields)
