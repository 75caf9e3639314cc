"""A scenario as a run stored it, which lacks the keys that have been added since."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from fedmdmn.scenario.schema import Scenario

AS_IT_WAS: dict[str, Any] = {
    "privacy": {"min_count": 1},
    "accept": ("repeated-id:*", "unknown-label:*", "wild-label:*"),
}
"""What a run did before there was such a key."""


def as_stored(raw: Any) -> Any:
    return AS_IT_WAS | raw if isinstance(raw, dict) else raw


StoredScenario = Annotated[Scenario, BeforeValidator(as_stored)]
