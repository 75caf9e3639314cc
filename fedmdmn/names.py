"""How the names of sites, columns, categories and classes are compared and ordered."""

import re
import unicodedata

NO_AND_YES = (("no", "yes"), ("false", "true"), ("n", "y"))
"""The ways to write no and yes, besides 0 and 1."""


def fold(name: object) -> str:
    """The form in which two spellings of a name are compared: no letter case, single spaces."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts `site2` before `site10`."""
    return [(text, int(n or -1)) for text, n in re.findall(r"(\D*)(\d{0,18})", fold(name))]
