"""A finished model in one safetensors file, with all that is needed to apply it."""

import json
from pathlib import Path

import torch
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fedmdmn.data.reader import Inputs
from fedmdmn.errors import UserError
from fedmdmn.files import write_atomically
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.scenario import ModelSettings, Settings
from fedmdmn.tasks.task import Labels
from fedmdmn.values import Json

FORMAT = 3
"""Format 1 is one network, and 2 has no blends. Both are read, but never written."""


class Card(Settings):
    """The file's metadata."""

    format: int = 1
    inputs: Inputs
    labels: Labels
    model: ModelSettings
    seed: int
    """Of the initial weights: it rebuilds any frozen part of a user's encoder."""
    bfloat16: bool
    predictor: str = "network"
    sites: tuple[str, ...] = ()
    """Those with tensors of their own, which are stored as `NUMBER/NAME`."""
    default_site: str | None = None
    """Whose predictor a row gets if it names no site."""
    data: Json = Field(default_factory=dict)
    """The keys of the scenario's `data` that the fit set otherwise."""

    def network(self, device: torch.device | None = None) -> Network:
        outputs = self.labels.outputs
        return Network(self.inputs, outputs, self.model, self.seed, device, self.bfloat16)


def write(path: Path, model: Model, card: Card) -> None:
    held = {"format": FORMAT, "predictor": model.kind, "sites": tuple(model.own)}
    text = card.model_copy(update=held).model_dump_json()
    tensors = model.shared | {
        f"{number}/{name}": tensor
        for number, own in enumerate(model.own.values())
        for name, tensor in own.items()
    }
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, save(copies, {"fedmdmn": text}))


def read(path: Path) -> tuple[Model, Network, Card]:
    """The model, and a network on which to build its predictors."""
    try:
        with safe_open(path, "pt") as file:
            text = file.metadata()["fedmdmn"]
            if json.loads(text)["format"] > FORMAT:
                raise UserError(f"{path}: written by a newer fedmdmn. Upgrade to use it.")
            card = Card.model_validate_json(text)
            model = Model(card.predictor, {}, {site: {} for site in card.sites})
            for key in file.keys():  # noqa: SIM118
                number, own, name = key.partition("/")
                if own and number.isdecimal():
                    model.own[card.sites[int(number)]][name] = file.get_tensor(key).clone()
                else:
                    model.shared[key] = file.get_tensor(key).clone()
        network = card.network()
        model.at(None, network)  # so that a missing or misshapen tensor is found now
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"{path}: not a model that this fedmdmn can open. Name the folder of a finished run. "
            f"({''.join(str(error).splitlines()[:1])})"
        ) from error
    return model, network.eval(), card
