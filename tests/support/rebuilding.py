"""Ways to work out a patient's row from a site's replies. Each yields guesses at `COLUMNS`."""

from functools import cache
from itertools import combinations

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from fedmdmn.core.plan import Plan
from fedmdmn.data import open_reader

COLUMNS = [f"x{n}" for n in range(10)]


class Fits:
    """The plan of each fit that was heard, and what its inputs stand for."""

    def __init__(self, heard):
        given = (each.call.note["arguments"] for each in heard if each.exchange == "prepare")
        self.plans = {own["fit"]: Plan.model_validate_json(own["plan"]) for own in given}
        self.networks = cache(lambda fit: self.plans[fit].network())
        reader = open_reader(next(iter(self.plans.values())).scenario.data)
        self.inputs = {fit: reader.explain(plan.inputs, None) for fit, plan in self.plans.items()}

    def scaling(self, each):
        """Where the columns are among a reply's inputs, and their means and scales."""
        inputs = self.inputs[each.call.note["fit"]]
        at = [[own.column for own in inputs].index(name) for name in COLUMNS]
        return at, *np.array([(inputs[i].mean, inputs[i].scale) for i in at]).T

    def category(self, each, name):
        found = [own.category for own in self.inputs[each.call.note["fit"]]]
        return found.index(name) if name in found else None


def from_means(heard):
    for each in heard:
        columns = each.reply.get("summary", {}).get("sums", {}).get("columns", {})
        if all(columns.get(name, {}).get("moments") for name in COLUMNS):
            yield np.array([columns[name]["moments"]["mean"][0] for name in COLUMNS])


def from_two_hessians(heard, fits):
    """X'X and X'WX give the rows of X, if there are no more of them than terms."""
    sent = [each for each in heard if "hessian" in each.reply]
    first = [each for each in sent if each.call.note["fit"] == sent[0].call.note["fit"]]
    if len(first) < 2:
        return
    plain, weighted = (each.reply["hessian"][0, :, 0].numpy() for each in (first[0], first[-1]))
    values, vectors = np.linalg.eigh(plain)
    root = (vectors * np.sqrt(values.clip(0)))[:, values > 1e-9]
    inverse, (at, mean, scale) = np.linalg.pinv(root), fits.scaling(first[0])
    for row in (root @ np.linalg.eigh(inverse @ weighted @ inverse.T)[1]).T:
        yield mean + scale * row[at] / (row[-1] or 1)


def from_a_difference(heard, fits):
    """Subtract one X'X from another, in the columns' own units. A row may be one patient's.

    A gap counts as each fit's own mean, so a column's row is a sum over the rows that lack it.
    """
    sent = []
    for each in heard:
        first = "hessian" in each.reply and not each.inbox["coefficients"].any()
        products = 4 * each.reply["hessian"][0, :, 0] if first else each.reply.get("products")
        if products is not None and products.any():
            at, mean, scale = fits.scaling(each)
            back = np.eye(len(products))
            back[at, at], back[at, -1] = scale, mean
            sent.append((back @ products.numpy() @ back.T, mean))
    for (one, mean), (other, other_mean) in combinations(sent, 2):
        difference, moved = (one - other)[:, [*at, -1]], (mean - other_mean)[:, None]
        lacking = difference[at] / np.where(moved, moved, np.inf)
        rows = (*difference, *(a - b for a, b in combinations(lacking, 2)))
        yield from (row[:-1] / row[-1] for row in rows if row[-1])


def from_a_category(heard, fits, name, starts=3):
    """Solve for its few holders, from its row of each Hessian and its entry in each gradient."""
    equations = []
    for each in heard:
        if "own_gradient" in each.reply and (slot := fits.category(each, name)) is not None:
            at, mean, scale = fits.scaling(each)
            weights = each.inbox["coefficients"][0].numpy()
            slopes = weights[at] / scale
            level = weights[slot] + weights[-1] + float(each.inbox["offset"]) - slopes @ mean
            row = each.reply["hessian"][0, slot, 0].numpy() if "hessian" in each.reply else None
            sums = None if row is None else np.append(row[at] * scale + row[-1] * mean, row[-1])
            equations.append((slopes, level, float(each.reply["gradient"][0, slot]), sums))
    if not equations or not (size := round(4 * equations[0][3][-1])):
        return
    slopes, levels, gradients = (np.array([own[i] for own in equations]) for i in range(3))
    curved = [i for i, own in enumerate(equations) if own[3] is not None]
    rows, events = np.array([equations[i][3] for i in curved]), size / 2 - gradients[0]

    def misfit(flat):
        x = flat.reshape(size, -1)
        risks = expit(slopes @ x.T + levels[:, None])
        hessians = (risks * (1 - risks))[curved] @ np.c_[x, np.ones(size)]
        return np.append(hessians - rows, risks.sum(axis=1) - events - gradients)

    for start in np.random.default_rng(0).normal(size=(starts, size * len(COLUMNS))):
        found = least_squares(misfit, start, ftol=1e-15, xtol=1e-15, gtol=None, max_nfev=80)
        yield from found.x.reshape(size, -1)
        if found.cost < 1e-22:
            return


def by_a_unit(heard, fits, patient):
    """Whether some hidden unit's change in the first round is this patient's inputs alone.

    The unit's starting weights are projected out, which undoes weight decay.
    """
    for each in heard:
        note = each.call.note
        if note.get("round", 1) > 0 or "update" not in each.reply or "model" not in each.inbox:
            continue
        flat = fits.networks(note["fit"]).flat
        if each.reply["update"].shape != flat.values.shape:
            continue
        at, mean, scale = fits.scaling(each)
        start, change = (
            next(iter(flat.named(values).values()))[:, at].double().numpy()
            for values in (each.inbox["model"], each.reply["update"])
        )
        z = (patient - mean) / scale
        for seen in (z, np.arcsinh(z)):
            ours, theirs = (_across(vectors, start) for vectors in (seen, change))
            if (np.abs((ours * theirs).sum(axis=1)) > 1 - 1e-5).any():
                return True
    return False


def _across(vectors, directions):
    along = (vectors * directions).sum(axis=1) / (directions**2).sum(axis=1)
    rest = vectors - along[:, None] * directions
    return rest / np.linalg.norm(rest, axis=1, keepdims=True).clip(1e-12)
