"""A finished run's model, opened with the reader that prepares rows for it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from fedmdmn.data import open_reader
from fedmdmn.data.reader import Reader
from fedmdmn.engines.simulation import one_thread
from fedmdmn.errors import UserError
from fedmdmn.models import store
from fedmdmn.models.network import Network
from fedmdmn.models.predictor import Model
from fedmdmn.scenario import Scenario, files, validate


@dataclass(frozen=True)
class Stored:
    model: Model
    network: Network
    card: store.Card
    scenario: Scenario
    reader: Reader[Any]

    @classmethod
    def open(cls, run: Path) -> Self:
        if not all((run / name).is_file() for name in ("model.safetensors", "scenario.yaml")):
            raise UserError(f"{run}: no finished run is here. Name the folder that `run` wrote.")
        with one_thread():
            model, network, card = store.read(run / "model.safetensors")
        scenario = validate(Scenario, files.read(run / "scenario.yaml"))
        reader = open_reader(scenario.data | card.data, run)
        reader.pretrained = card.model.pretrained
        return cls(model, network, card, scenario, reader)

    def reading(self, encoding: str | None) -> Self:
        """The same run, for files in another encoding than its own."""
        if encoding is None:
            return self
        if not hasattr(self.reader.spec, "encoding"):
            raise UserError("encoding: this run's data has none to set. Leave it out.")
        reader = open_reader(self.reader.spec.model_dump() | {"encoding": encoding})
        reader.pretrained = self.reader.pretrained
        return replace(self, reader=reader)
