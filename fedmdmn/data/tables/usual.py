"""What a run's columns were like, stored with it so that new rows can be checked."""

from pydantic import BaseModel


class Usual(BaseModel):
    """Of one column, over all the run's sites together."""

    filled: float = 1
    """The share of the sources' rows that have a value."""
    gaps: bool = False
    """Whether any of them has none."""
    empty_at: list[str] = []
    """The sites that have hardly any."""
    size: tuple[float, float] | None = None
    """The mean and spread of the logarithms of its values."""
    reach: float = 0
    """How far a site's own mean of those lies from that, at most, rounded up."""
    levels: list[int] = []
    """Its values, if they are a few whole numbers."""
    natural: bool = False
    """Whether all are whole numbers, and none negative."""
    zeros: bool = False
    shared_words: bool = False
    """Whether it has a few categories, which all the sites write alike."""
