"""A target's scores under `privacy.epsilon`. It took no part in training, so they get its all."""

from math import hypot, sqrt

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, ndtri

from fedmdmn.core.exchange import Payload, PerSite, exchange
from fedmdmn.core.method import Part, Server
from fedmdmn.core.plan import Plan
from fedmdmn.data.features import Index
from fedmdmn.methods.private.cohort import Charge, Cohort
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import PREDICTORS, Model
from fedmdmn.tasks.class_scores import ClassScores
from fedmdmn.tasks.intervals import Estimate, entry
from fedmdmn.values import Floats, Ints, Json

SPREAD = 0.15
"""The share of the allowance that finds where the risks lie, and so the edges of their bins."""
_LOG_ODDS, _ERRORS = 5.0, 3.0
"""How far log odds count from the sources' own, and errors in the label's standard deviations."""
_MOST_BINS, _CLEAR, _REDRAWS, _Z = 16, 10, 40, 1.96
"""A count is clear of the noise from `_CLEAR` of its standard deviations."""
_KIND, _MODEL = "noised scores", "model."
TOO_FEW = "it has no labels, or too few to be told from the noise of privacy.epsilon."


def unscored(plan: Plan, patients: float, why: str) -> Json:
    """The entry of a site that has only a noised size."""
    reasons = {score.name: why for score in plan.task.scores}
    return {
        "n": max(round(patients), 1),
        "scored": 0,
        **dict.fromkeys(reasons),
        "undefined": reasons,
    }


class Tally(Part):
    """Each patient counts once, however many rows they have. Intervals allow for the noise."""

    name = "tally"

    def __init__(self, plan: Plan, network: Network, predictor: str) -> None:
        super().__init__(plan, network)
        self.predictor, self.classes = predictor, len(plan.labels.classes)
        self.bins = _MOST_BINS + 1 if self.classes == 2 else self.classes
        self.sizes["cells"] = (self.classes + 2) * self.bins

    def scores(self, server: Server, model: Model) -> dict[str, Json]:
        """Each target's entry in a result."""
        if not (targets := self.plan.targets):
            return {}
        sent = {_MODEL + name: tensor for name, tensor in model.shared.items()}
        if not self.classes:
            charge = Charge(self.plan, 1)
            sums = server.ask(self.errors, charge(sqrt(6)) | sent, sites=targets)
            return {
                t: self._of_errors(sums[t]["sum"].numpy(), sqrt(6) * charge.noise) for t in sums
            }
        charge, edges = Charge(self.plan, 1 - SPREAD * (self.classes == 2)), {}
        if self.classes == 2:
            sums = server.ask(self.spread, Charge(self.plan, SPREAD)(sqrt(3)) | sent, sites=targets)
            edges = {t: self._edges(sums[t]["sum"].numpy(), charge.noise) for t in sums}
        each = {target: {"edges": torch.from_numpy(own)} for target, own in edges.items()}
        sums = server.ask(self.cells, charge(sqrt(1.25)) | sent, each, sites=targets)
        noise = sqrt(1.25) * charge.noise
        return {t: self._of_cells(sums[t]["sum"].numpy(), edges.get(t), noise) for t in sums}

    @property
    def _task(self) -> ClassScores:
        assert isinstance(self.plan.task, ClassScores)
        return self.plan.task

    @property
    def _usual(self) -> float:
        return float(logit(self.plan.labels.shares[self._task.positive]))

    def _edges(self, spread: Floats, noise: float) -> Floats:
        """Risks that part the patients about evenly, if log odds are normal; and the threshold."""
        patients = max(spread[0], 1)
        mean = np.clip(spread[1] / patients, -1, 1)
        variance = np.clip((spread[2] / patients + 1) / 2 - mean**2, 0.003, 1)
        bins = int(np.clip(patients / noise / _CLEAR, 4, _MOST_BINS))
        inner = self._usual + _LOG_ODDS * (mean + sqrt(variance) * ndtri(np.arange(1, bins) / bins))
        return np.unique([0, *expit(inner), self.plan.labels.threshold or 0.5, 1])

    def _patients(self, cells: Floats, edges: Floats | None) -> tuple[Ints, Floats]:
        """Labels and predictions that have these cells. With no label, it is one past the classes.

        Counts are mended as running totals, since raising each to zero would only add patients.
        """
        bins = self.classes if edges is None else len(edges) - 1
        cells = cells.reshape(self.classes + 2, self.bins)[:, :bins]
        running = [isotonic_regression(row.cumsum()).x.clip(0).round() for row in cells[:-1]]
        counts = np.diff(running, prepend=0).astype(np.int64)
        place = (0.5 + cells[-1] / np.maximum(counts.sum(axis=0), 1)).clip(0.01, 0.99)
        if edges is None:
            sure = place.clip(1 / bins + 1e-6)[:, None]
            predicted = np.where(np.eye(bins), sure, (1 - sure) / (bins - 1))
        else:
            risk = edges[:-1] + place * np.diff(edges)
            predicted = np.column_stack([1 - risk, risk])[:, :: 1 if self._task.positive else -1]
        y, own = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), bins)
        return y, predicted[own]

    def _of_cells(self, cells: Floats, edges: Floats | None, noise: float) -> Json:
        task, (y, predicted) = self._task, self._patients(cells, edges)
        labelled = y < self.classes
        found = unscored(self.plan, len(y), TOO_FEW)
        if len(y) > _CLEAR * noise:
            found |= task.label_free(torch.from_numpy(np.log(predicted.clip(1e-12))))
        if labelled.sum() <= max(_CLEAR, 4 * sqrt(self.classes * self.bins)) * noise + _CLEAR:
            return found
        found |= task.score(y[labelled], predicted[labelled], None) | {
            "scored": int(labelled.sum())
        }
        if self.classes > 2:
            found["auc"] = found["intervals"]["auc"] = found["trivial"]["auc"] = None
            found["undefined"]["auc"] = "under privacy.epsilon, it is given only for two classes."
        rng, redrawn = np.random.default_rng(0), []
        for _ in range(_REDRAWS):
            y, predicted = self._patients(rng.normal(cells, noise), edges)
            if (labelled := y < self.classes).any():
                redrawn.append(task.measure(y[labelled], predicted[labelled]))
        for score in task.scores:
            values = [each[score.name] for each in redrawn if np.isfinite(each[score.name])]
            if ends := found["intervals"][score.name]:
                value, blur = found[score.name], _Z * np.std(values or [0])
                low, high = (hypot(end - value, blur) for end in ends)
                found["intervals"][score.name] = np.clip(
                    [value - low, value + high], *score.bounds
                ).tolist()
        return found

    def _of_errors(self, sums: Floats, noise: float) -> Json:
        patients, labelled = sums[:2].tolist()
        found, unit = unscored(self.plan, patients, TOO_FEW), _ERRORS * self.plan.labels.scale
        if labelled <= _CLEAR * (noise + 1):
            return found
        size, square, usual_size, usual_square = ((sums[2:] / labelled + 1) / 2).clip(0, 1).tolist()

        def mean(value: float, variance: float, power: float) -> Estimate:
            reach = _Z * hypot(sqrt(variance / labelled), noise / labelled / sqrt(2))
            low, high = (unit * max(end, 0) ** power for end in (value - reach, value + reach))
            return Estimate(unit * value**power, (low, high))

        # The spreads are those of Laplace's errors, as for scores with no noise.
        scores = {"mae": mean(size, size**2, 1), "rmse": mean(square, 5 * square**2, 0.5)}
        trivial = {"mae": unit * usual_size, "rmse": unit * sqrt(usual_square)}
        return found | entry(scores, trivial) | {"scored": round(labelled)}

    def _outputs(self, site: Cohort, inbox: Payload, index: Index) -> torch.Tensor:
        own = {k.removeprefix(_MODEL): v for k, v in inbox.items() if k.startswith(_MODEL)}
        return PREDICTORS[self.predictor](site.network, own).outputs(site.features, index)

    @exchange("spread", sum=PerSite(_KIND, (3,), torch.float64))
    def spread(self, site: Cohort, inbox: Payload) -> Payload:
        """Patients, their log odds, and the squares of those."""

        def of_rows(index: Index) -> Floats:
            risk = self._task.decode(self._outputs(site, inbox, index))[:, self._task.positive]
            z = ((logit(risk) - self._usual) / _LOG_ODDS).clip(-1, 1)
            return np.column_stack([np.ones(len(z)), z, 2 * z**2 - 1])

        return site.release("spread", inbox, of_rows)

    @exchange("cells", sum=PerSite(_KIND, ("cells",), torch.float64))
    def cells(self, site: Cohort, inbox: Payload) -> Payload:
        """Patients by label and bin, then their places in each bin.

        Of two classes, a bin is a stretch of risks. Of more, it is the predicted class.
        """

        def of_rows(index: Index) -> Floats:
            predicted = self._task.decode(self._outputs(site, inbox, index))
            own, place = predicted.argmax(axis=1), predicted.max(axis=1)
            if self.classes == 2:
                edges, risk = inbox["edges"].numpy(), predicted[:, self._task.positive]
                own = np.searchsorted(edges[1:-1], risk, side="right")
                place = (risk - edges[own]) / np.diff(edges)[own]
            cells, rows = np.zeros((len(index), self.classes + 2, self.bins)), np.arange(len(index))
            cells[rows, np.where(site.labelled[index], site.y[index], self.classes), own] = 1
            cells[rows, -1, own] = place - 0.5
            return cells.reshape(len(index), -1)

        return site.release("cells", inbox, of_rows)

    @exchange("errors", sum=PerSite(_KIND, (6,), torch.float64))
    def errors(self, site: Cohort, inbox: Payload) -> Payload:
        """Patients, those with a label, and the model's and the mean's errors and their squares."""

        def of_rows(index: Index) -> Floats:
            y, labelled = np.nan_to_num(site.y[index]), site.labelled[index]
            errors = self._outputs(site, inbox, index)[:, 0].numpy() - y
            own, usual = (np.minimum(np.abs(each) / _ERRORS, 1) for each in (errors, y))
            sizes = (2 * np.column_stack([own, own**2, usual, usual**2]) - 1) * labelled[:, None]
            return np.column_stack([np.ones(len(y)), labelled, sizes])

        return site.release("errors", inbox, of_rows)
