"""The validated, frozen configuration of a run."""

from fedmdmn.scenario.schema import Harm, ModelSettings, Privacy, Scenario, TrainSettings
from fedmdmn.scenario.settings import Name, ScenarioPath, Settings, validate

__all__ = [
    "Harm",
    "ModelSettings",
    "Name",
    "Privacy",
    "Scenario",
    "ScenarioPath",
    "Settings",
    "TrainSettings",
    "validate",
]
