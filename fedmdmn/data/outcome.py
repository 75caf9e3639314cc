"""What a model predicts, in the words of the user's own file."""

import re
from collections.abc import Mapping
from typing import Any

from fedmdmn.data.tables.words import TRUTHS
from fedmdmn.names import fold
from fedmdmn.tasks.task import Labels


def outcome_words(data: Mapping[str, Any], labels: Labels) -> str:
    """Such as `died`, `stage = late` or `weight`. `data` is the scenario's block."""
    column, named = data.get("label"), labels.positive or "".join(labels.classes[1:2])
    if labels.task == "survival":
        codes = data.get("event") or ["1"]
        plain = codes == ["1"] and not data.get("competing")
        event = str(column or "the event") if plain else f"{column} = {' or '.join(codes)}"
        unit = re.search("(hour|day|week|month|year)s", fold(data.get("time") or ""))
        when = f"{labels.horizon or 0:g}"
        when = f"{when} {unit[labels.horizon == 1]}" if unit else f"time {when}"
        return f"{event} by {when}" if labels.horizon else event
    if len(labels.classes) != 2:
        return str(column or "the label")
    if not column:
        return named if named[0].isalpha() else f"class {named}"
    return str(column) if named == "1" or TRUTHS.get(fold(named)) else f"{column} = {named}"
