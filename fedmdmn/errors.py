"""The two ways a command fails, and the way it warns."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a scenario, a file or a command. Says where, what, and how to mend it."""


class Refusal(UserError):
    """A mistake whose message quotes no data, so that a real site may tell its coordinator."""


class AtSite(UserError):
    """A mistake that a site found. It may quote a cell, so it goes into no file."""


class NothingToLearn(UserError):
    """The sources' labels are all of one class, or none is an event."""


class RunError(Exception):
    """A run that started and could not finish."""


@dataclass(frozen=True)
class Notice:
    """One entry of a result's `warnings`. `site` is None when it concerns no single site."""

    site: str | None
    kind: str
    message: str


def listing(names: Iterable[str], most: int = 12) -> str:
    """Join names for a message, cutting a long list short."""
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def suggestion(word: str, choices: Iterable[str], heading: str) -> str:
    """End a message about an unknown word: the nearest choice, if any, then all of them."""
    choices = list(choices)
    folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(word.casefold(), folded, n=1)
    guess = f'Did you mean "{folded[near[0]]}"? ' if near else ""
    return f"{guess}{heading}: {listing(choices, 24)}."
