"""Every check of the data, and what comes of it.

Where the right reading is clear, it is taken and said (`MENDS`). Where it is not, and the answer
would be wrong, the command stops (`STOPS`). A warning is left only where the result stands
(`WARNINGS`). `accept: [KIND:SUBJECT]` lifts a stop or undoes a mend.
"""

import json
import logging
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from fedmdmn.errors import Notice, Refusal, UserError, listing, suggestion
from fedmdmn.names import fold

_DROP = "   drop: [{key}]   "
STOPS = {
    "label-leak": (
        '"{subject}" gives the label away at {sites}: {how}.',
        f"If it would not be known when predicting, add{_DROP}to data.",
    ),
    "other-units": (
        '"{subject}" is about {times} at {sites} (typically {here}) than at {others} ({usual}).',
        "If it is in another unit, {convert}.",
    ),
    "out-of-range": (
        '"{subject}" lies far outside its usual range: its mean is {here} at {sites}, '
        "and {usual} at {others} (standard deviation {spread}).",
        f"If it has another unit or origin, correct it in the file, or add{_DROP}to data.",
    ),
    "mixed-values": (
        '"{subject}" is spread over powers of ten at {sites}, unlike at {others}.',
        "If some rows are in another unit, or are slips, correct them in the file.",
    ),
    "missing-code": (
        '"{subject}" is often {codes} at {sites}, which stands out from its other values.',
        "If that stands for no value, add   missing: {{{key}: [{codes}]}}   to data.",
    ),
    "categories": (
        '"{subject}" is written {here} at {sites}, but {usual} at {others}.',
        f"If these mean the same, write them alike in the file, or add{_DROP}to data.",
    ),
    "repeated-id": (
        '"{subject}" has only a few values at {sites}, each with many rows.',
        "If these are one patient's rows, add   group: {key}   to data, or the scores will be too "
        "good.",
    ),
    "shared-group": (
        'Up to {share} of the values of "{subject}" at {sites} are at other sites too.',
        "If they are the same people, keep each at one site, or the scores will be too good.",
    ),
    "empty-column": (
        '"{subject}" has hardly any values at {sites}, and the model relies on it.',
        "Fill it in, or make a run with   drop: [{key}]   in data.",
    ),
    "one-label": (
        'At "{subject}" {what}, unlike at {others}.',
        "If its labels are not complete, complete them, or make it a target, or add   "
        "exclude: [{key}]",
    ),
    "rare-outcome": (
        "{count} sources sit out, since each has under {least} patients with one outcome of "
        '"{subject}": {sites}. The rarer outcome is {seen} at the rest, but probably {all} at all '
        "of them, so the risks would come out too {way}.",
        "Join small sites into larger ones, such as regions. If each site may tell of fewer "
        "patients, lower privacy.min_count.",
    ),
    "swapped-labels": (
        'At "{subject}" the labels "{first}" and "{second}" seem to be swapped: {columns} go with '
        "them the other way round from {others}.",
        "If they are swapped, correct them in the file, or add   exclude: [{key}]",
    ),
    "odd-class": (
        'At "{subject}" the label is {here}, but {usual} at {others}.',
        "If that is another way to write a class, correct it in the file. If it stands for no "
        "label, add   missing: {{{label}: [{odd}]}}   to data.",
    ),
    "code-class": (
        '"{subject}" has the class {code} beside {usual}.',
        "If that stands for no label, add   missing: {{{key}: [{code}]}}   to data.",
    ),
    "odd-labels": (
        'At "{subject}" the labels do not fit the predictions: {how}.',
        "Label a random sample of the rows, whatever their outcome, and as the run's were.",
    ),
    "numeric-classes": (
        '"{subject}" has many classes, all numbers.',
        "If it is a quantity, add   task: regression   to data.",
    ),
    "censoring-flag": (
        'By its name, a 1 in "{subject}" may mark the rows with no event, and not the event.',
        "If it does, add   event: [0]   to data.",
    ),
    "batch-norm": (
        'The mix of "{subject}" at {sites} is far from the usual one. Batch normalisation centres '
        "each batch on its own site, which hides what sets the classes apart.",
        "Remove model.batch_norm, or use layer or group norm in your own encoder.",
    ),
}
"""By kind, what is wrong and how to mend it."""

STOPPING = frozenset({"dark-images", "mixed-units", "target-labels"})
"""The stops that are worded where they are found. Their subject is the site, or else `all`."""

MENDS = {
    "missing-code": "A code for no value is read as missing in {}.",
    "unknown-label": "A label that means no label, such as unknown, is read as none in {}.",
    "wild-label": "A label that is a code such as 9999, or far from all others, is read as none "
    "in {}.",
    "lone-value": "A few values that are codes such as 999, or far from all others, are read as "
    "missing in {}.",
    "repeated-id": "Several rows share a value of {}, so they are kept together as one patient's. "
    "To name another column, set data.group.",
    "missing-at-target": "Left out, since the target has hardly any values: {}.",
    "spellings": "Sites write the same categories in different ways, which are read as one in {}.",
    "censoring-flag": "0 is the event and any other number is censoring, as CDISC defines it, in "
    "{}. If it is not so, set data.event.",
    "later-dates": "Left out, since the target's dates lie outside the sources', and no trend is "
    "carried that far: {}.",
    "long-tail": "Used on a logarithmic scale, which suits its long tail better: {}.",
    "wild-values": "There are wild values in {}. The scale ignores them, and they are clipped.",
}
"""By kind, what was done."""

WARNINGS = {
    "unread-file": "Not read, since only some formats are: {}. Save a site's rows as CSV.",
    "label-leak": "The label is all but settled at the sources by {}. The scores hold only if that "
    "is known when predicting; if not, list it under data.drop.",
    "missing-code": "A value that may be a code for no value is read as a number in {}. If it is "
    "one, list it under data.missing.",
    "other-units": "A site's values are a multiple of the others' in {}, though a different mix of "
    "patients could explain it.",
    "missing-at-target": "A target has far fewer values than the sources in {}. Its predictions "
    "will be less sharp than theirs.",
    "categories": "Some sites have categories of their own in {}. If they mean the same as "
    "others, spell them alike.",
    "shared-group": "Some groups have rows at more than one site: {}. If they are the same people, "
    "keep each at one site, or the scores are too good.",
    "numeric-codes": "Numbers that look like codes are used as quantities in {}. To use them as "
    "codes, list the column under data.categories.",
    "lettered-codes": "Some numbers have a letter, as in 11A, so all are used as categories in {}. "
    "If they are quantities, remove the letters.",
    "bounds": "A bound such as <0.5 is read as 0.5 in {}.",
    "small-site": "Hardly any rows are at {}. Is the name misspelt?",
    "identifier": "Left out as an identifier: {}. Name it in data.id or data.drop, or in "
    "data.categories to use it.",
    "free-text": "Left out, since few values repeat, as in free text: {}. List it under data.drop, "
    "or under data.categories to use it.",
    "empty-column": "Left out as empty at every source: {}.",
    "sparse-column": "Under 5% of the sources' rows have a value in {}. It is used all the same; "
    "to leave it out, list it under data.drop.",
    "date": "Dates are used as a count of days in {}.",
}
"""By kind, with the weightiest first."""

_FEW = 5
"""Up to this many findings have a notice each. More are joined by kind."""
_DETAILED, _NAMED = 4, 24
"""A joined notice gives the details of so many subjects, and the names of so many."""


@dataclass(frozen=True)
class Stop(Notice):
    """A notice that ends the command before training, unless its `entry` is accepted."""

    entry: str | None = None
    """None if nothing but a change to the data will do."""


def as_yaml(name: str) -> str:
    """A name as it must be typed inside brackets."""
    plain = re.fullmatch(r"[A-Za-z][\w.-]*(:[\w.-]+)?", name)
    keyword = name.lower() in ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
    return name if plain and not keyword else json.dumps(name, ensure_ascii=False)


def stop(kind: str, subject: str, sites: Sequence[str] = (), **facts: object) -> Stop:
    """The stop of this kind about a column or a site. `facts` fill in its message."""
    facts |= {"subject": subject, "key": as_yaml(subject), "sites": listing(sites, 6)}
    message = "\n".join(line.format_map(facts) for line in STOPS[kind])
    return Stop(sites[0] if len(sites) == 1 else None, kind, message, f"{kind}:{subject}")


@dataclass(frozen=True)
class Finding:
    """A mend or a warning about one column, site or file."""

    kind: str
    subject: str
    detail: str = ""
    site: str | None = None
    mended: bool = False

    def named(self, detailed: bool) -> str:
        return f'"{self.subject}"' + f" ({self.detail})" * bool(detailed and self.detail)


def notices(findings: Sequence[Finding | Stop]) -> list[Notice]:
    """The stops, the mends and then the warnings, joined by kind if there are many."""
    told: list[Notice] = [each for each in findings if isinstance(each, Stop)]
    rest = [each for each in findings if isinstance(each, Finding)]
    for mended, table in ((True, MENDS), (False, WARNINGS)):
        for kind, message in table.items():
            found = [each for each in rest if (each.kind, each.mended) == (kind, mended)]
            for joined in [[one] for one in found] if len(rest) <= _FEW else filter(None, [found]):
                sites = {each.site for each in joined}
                names = listing((f.named(i < _DETAILED) for i, f in enumerate(joined)), _NAMED)
                told.append(
                    Notice(sites.pop() if len(sites) == 1 else None, kind, message.format(names))
                )
    return told


class Accepted:
    """The entries of `accept`: what the user says is right as it is."""

    def __init__(self, entries: Collection[str] | str = ()) -> None:
        self._entries = set()
        kinds = sorted({*STOPS, *STOPPING, *MENDS})
        for entry in [entries] if isinstance(entries, str) else entries:
            kind, _, subject = (fold(part) for part in str(entry).partition(":"))
            if kind not in kinds:
                raise Refusal(
                    f'accept: no check named "{kind}". {suggestion(kind, kinds, "Kinds")}'
                )
            if not subject:
                raise Refusal(f'accept: "{entry}" names no column or site. Write {kind}:NAME.')
            self._entries.add((kind, subject))

    def has(self, kind: str, subject: str) -> bool:
        return not self._entries.isdisjoint({(kind, fold(subject)), (kind, "*")})

    def sort(self, told: Iterable[Notice]) -> tuple[list[Stop], list[Notice]]:
        """The stops that are not accepted, and the notices that are no stops."""
        stops, others = [], []
        for each in told:
            if each.kind in STOPPING and not isinstance(each, Stop):
                each = Stop(each.site, each.kind, each.message, f"{each.kind}:{each.site or 'all'}")
            if not isinstance(each, Stop):
                others.append(each)
            elif not (each.entry and self.has(*each.entry.split(":", 1))):
                stops.append(each)
        return stops, others


class Stopped(UserError):
    """The data would give a wrong answer. The message lists every cause that was found."""


def _in_a_scenario(entry: str) -> str:
    return f"add   accept: [{as_yaml(entry)}]"


def _once(stops: Iterable[Stop]) -> list[Stop]:
    """One for each entry and site."""
    first: dict[object, Stop] = {}
    for each in stops:
        first.setdefault((each.entry or each.message, each.site), each)
    return list(first.values())


def refuse(stops: Iterable[Stop], accepting: Callable[[str], str] = _in_a_scenario) -> None:
    """Raise one error that lists all the stops, if there are any."""
    blocks = [
        f"{each.message}\nIf it is right, {accepting(each.entry)}" if each.entry else each.message
        for each in _once(stops)
    ]
    if len(blocks) > 1:
        blocks.insert(0, f"{len(blocks)} things in the data would make the answer wrong.")
    if blocks:
        raise Stopped("\n\n".join(blocks))


def say_mends(told: Iterable[Notice]) -> None:
    """On standard error, unless the program has set up its own logging."""
    for each in dict.fromkeys(told):
        if each.kind in MENDS:
            logging.getLogger("fedmdmn").warning(
                "Before training (%s): %s", each.kind, each.message
            )
