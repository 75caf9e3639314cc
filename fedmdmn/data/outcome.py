"""What a model predicts, in the words of the user's own file."""

from collections.abc import Mapping
from typing import Any

from fedmdmn.data.tables.words import TRUTHS
from fedmdmn.names import fold
from fedmdmn.tasks.task import Labels


def outcome_words(data: Mapping[str, Any], labels: Labels) -> str:
    """Such as `died`, `stage = late` or `weight`. `data` is the scenario's block."""
    column, named = data.get("label"), labels.positive or "".join(labels.classes[1:2])
    if labels.task == "survival":
        codes = [code for code in data.get("event", ()) if code != "1" or data.get("competing")]
        event = f"{column} = {' or '.join(codes)}" if codes else column or "the event"
        return (
            f"{event} by {labels.horizon:g} {data.get('time', '')}".strip()
            if labels.horizon
            else event
        )
    if len(labels.classes) != 2:
        return str(column or "the label")
    if not column:
        return named if named[0].isalpha() else f"class {named}"
    return str(column) if named == "1" or TRUTHS.get(fold(named)) else f"{column} = {named}"
