"""The network and schedule that suit a kind and amount of data. The same for every method."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import median_high
from typing import TypeVar

from fedmdmn.data.reader import Inputs
from fedmdmn.errors import UserError
from fedmdmn.scenario import Scenario, Settings
from fedmdmn.values import Json


@dataclass(frozen=True)
class _Recipe:
    encoder: str
    width: int
    dropout: float
    batch_size: int
    learning_rate: float
    weight_decay: float
    local_steps: int
    passes: int
    """Over a typical source's rows; this sets the fewest rounds, within the next two bounds."""
    lower: int
    upper: int


_RECIPES = {
    "vector": _Recipe("mlp", 128, 0.2, 64, 0.15, 5e-3, 5, 10, 60, 200),
    "own": _Recipe("mlp", 64, 0.2, 64, 0.05, 3e-3, 5, 10, 60, 200),
    "counts": _Recipe("mlp", 48, 0.5, 64, 0.05, 1e-3, 5, 12, 40, 200),
    "image": _Recipe("cnn", 32, 0.2, 32, 0.03, 5e-4, 10, 20, 40, 300),
    "signal": _Recipe("multiscale", 64, 0.2, 32, 0.02, 1e-3, 5, 20, 60, 200),
    "fine-tuning": _Recipe("pretrained", 64, 0.1, 16, 0.002, 0.0, 5, 3, 20, 200),
}

PRIOR, MOST_DECAY = 40, 0.03
"""On vectors, weight decay is at least `PRIOR` over the rows and the classes, up to the most.

A prior counts for more beside fewer rows, and each of many classes pulls on the weights less.
"""
FEW_ROUNDS = 10
ADAM_SLOWER = 20
"""SGD's rate over Adam's, whose step is about the rate itself, however small the gradient."""
ADAMW_DECAY = 0.01
SERVER_STEPS = {
    "momentum": {"server_rate": 1.0, "server_momentum": 0.5},
    "adam": {"server_rate": 0.003, "server_momentum": 0.9},
}
"""The server's momentum compounds the sites' own, and at the usual 0.9 the two overshoot."""

S = TypeVar("S", bound=Settings)


def filled(settings: S, **defaults: object) -> S:
    """The settings, with a default in place of each None."""
    return settings.model_copy(
        update={key: value for key, value in defaults.items() if getattr(settings, key) is None}
    )


def with_defaults(
    scenario: Scenario, inputs: Inputs, rows: Sequence[int], outputs: int
) -> Scenario:
    """Fill in the settings that the user left to the data, given each source's training rows.

    `rounds` stays None if training is to go on until it has converged.
    """
    model, kind = scenario.model, str(inputs.modality)
    if model.pretrained:
        if model.encoder not in (None, "pretrained"):
            raise UserError("model: give encoder or pretrained, not both.")
        model = filled(model, encoder="pretrained")
        kind = "vector" if model.freeze == "all" else "fine-tuning"
    if kind == "signal" and "taps" in model.arguments:
        model = filled(model, encoder="syncnet")
    can_tame = kind == "vector" and model.encoder in (None, "mlp", "pretrained")
    recipe = _RECIPES["own" if kind == "vector" and not can_tame else kind]
    width = {"conv1d": 32, "syncnet": 10}.get(model.encoder or "", recipe.width)
    model = filled(model, encoder=recipe.encoder, width=width, dropout=recipe.dropout)
    if model.view == "tamed" and not can_tame:
        raise UserError(
            "model.view: only vectors can be tamed, for the mlp encoder. Remove the key."
        )
    model = filled(model, view="tamed" if can_tame else "plain")
    optimiser, decay = scenario.train.optimiser, recipe.weight_decay
    if can_tame:
        decay = max(decay, round(min(PRIOR / (sum(rows) * max(outputs, 2)), MOST_DECAY), 3))
    train = filled(
        scenario.train,
        batch_size=recipe.batch_size,
        stacked=model.view == "tamed",
        learning_rate=recipe.learning_rate / (1 if optimiser == "sgd" else ADAM_SLOWER),
        weight_decay=ADAMW_DECAY if optimiser == "adamw" else decay,
        **SERVER_STEPS.get(scenario.train.server_optimiser, {}),
    )
    assert train.batch_size
    steps = train.local_steps or recipe.local_steps
    rounds = ceil(recipe.passes * median_high(rows) / (train.batch_size * steps))
    rounds = min(max(rounds, recipe.lower), recipe.upper)
    if scenario.preset == "few-exchanges":  # as many steps, in fewer rounds
        scenario = filled(scenario, rounds=FEW_ROUNDS)
        steps = ceil(rounds * steps / (scenario.rounds or FEW_ROUNDS))
    train = filled(train, local_steps=steps, fewest_rounds=None if scenario.rounds else rounds)
    return scenario.model_copy(update={"model": model, "train": train})


def schedule_of(scenario: Scenario) -> Json:
    """The keys that `with_defaults` fills, which give another fit the same network and steps."""
    return {key: getattr(scenario, key) for key in ("rounds", "model", "train")}
