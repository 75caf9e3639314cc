"""Before training: settle a fit's plan from the sites' descriptions of themselves."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import ValidationError

from fedmdmn import checks
from fedmdmn.checks import Accepted, Stop
from fedmdmn.core.defaults import with_defaults
from fedmdmn.core.plan import Plan
from fedmdmn.core.traits import Traits
from fedmdmn.data import open_reader
from fedmdmn.data.class_codes import in_one_book
from fedmdmn.data.reader import MAX_FEATURES, Inputs, Reader, Summary
from fedmdmn.errors import Notice, RunError, UserError
from fedmdmn.names import fold
from fedmdmn.protocol.replies import Description
from fedmdmn.scenario import Scenario
from fedmdmn.server.label_checks import label_stops
from fedmdmn.server.model_checks import checked
from fedmdmn.tasks import task_class
from fedmdmn.tasks.task import Task, with_decision
from fedmdmn.values import Json

Refuse = Callable[[str, str], RunError]
"""The error for a site, and what is wrong with its reply."""
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class Enrolment:
    plan: Plan
    descriptions: dict[str, Description]
    notices: list[Notice]
    generated: list[str]
    stops: list[Stop]
    """They concern the user's own scenario. A rehearsal or a study's fit does not ask for them."""

    def refuse_stops(self) -> None:
        checks.refuse(self.stops)

    def described(self) -> Json:
        """What `check` reports."""
        plan = self.plan
        sites = {
            site: {
                "role": "target" if site in plan.targets else "source",
                "rows": d.rows,
                "labelled": d.labelled,
                "classes": d.labels if plan.labels.classes else None,
                "missing": {column: n for column, n in d.summary.missing.items() if n},
                "generated": site in self.generated,
            }
            for site, d in self.descriptions.items()
        }
        return {
            "sites": sites,
            "task": plan.labels.task,
            "classes": list(plan.labels.classes),
            "shape": list(plan.inputs.shape),
            "scenario": plan.scenario.model_dump(mode="json"),
            "warnings": [asdict(notice) for notice in self.notices],
        }


def _check_counts(refuse: Refuse, counts: Mapping[str, Json], task: type[Task]) -> None:
    for site, own in counts.items():
        try:
            task.SUMS.validate_python(own, strict=True)
        except ValidationError:
            raise refuse(site, "the sums of its labels are malformed.") from None


def _refuse_malformed(
    refuse: Refuse, reader: Reader[Any], described: Mapping[str, Description]
) -> None:
    """Name the site whose sums the reader cannot take even alone, if there is one."""
    for site, description in described.items():
        try:
            reader.agree({site: description.summary}, [site])
        except UserError:
            continue
        except _MALFORMED as error:
            raise refuse(site, "the sums of its inputs are malformed.") from error


class Agreements:
    """The inputs that were last agreed on. Fits that differ only in their method share them."""

    def __init__(self) -> None:
        self._last: deque[tuple[object, tuple[Inputs, list[Notice]]]] = deque(maxlen=4)

    def by(
        self, reader: Reader[Any], scenario: Scenario, sums: dict[str, Summary], sources: list[str]
    ) -> tuple[Inputs, list[Notice]]:
        told = scenario.data, scenario.accept, reader.pretrained, set(reader.left_out)
        asked = told, sources, list(sums.items())
        for known, answer in self._last:
            if known == asked:
                return answer
        self._last.append((asked, answer := reader.agree(sums, sources)))
        return answer


def enrol(
    refuse: Refuse,
    method: type[Traits],
    scenario: Scenario,
    described: dict[str, Description],
    lopsided: tuple[str, ...],
    left_out: Collection[str],
    agreements: Agreements,
) -> Enrolment:
    """Agree on inputs, labels and defaults. Sites that do not fit together are refused here.

    A rehearsal gives the columns that were `left_out` of the fit that it stands for.
    """
    sources = [site for site in described if site not in scenario.targets]
    reader = open_reader(scenario.data)
    reader.pretrained, reader.left_out = scenario.model.pretrained, left_out
    reader.accepted = Accepted(scenario.accept)
    counts = {site: described[site].labels or {} for site in sources}
    sums = {site: own.summary for site, own in described.items()}
    try:
        inputs, notices = agreements.by(reader, scenario, sums, sources)
    except _MALFORMED:
        _refuse_malformed(refuse, reader, described)
        raise
    if len(inputs.shape) == 1 and inputs.shape[0] > MAX_FEATURES:
        raise UserError(
            f"data: {inputs.shape[0]:,} features is over the limit of {MAX_FEATURES:,}."
        )
    task = task_class(reader.spec.task)
    _check_counts(refuse, counts, task)
    counts, book = in_one_book(counts, {s: described[s].summary.label_codes for s in sources})
    labels, doubts = task.agree(counts, inputs.modality == "vector")
    labels = reader.timed(labels.model_copy(update=book))
    labels = with_decision(labels, scenario.positive, scenario.threshold)
    of_sites = [notice for d in described.values() for notice in d.summary.notices]
    vectors = inputs.modality == "vector"
    notices = [*of_sites, *notices, *doubts]
    in_one = {s: described[s].model_copy(update={"labels": counts[s]}) for s in sources}
    notices += label_stops(in_one, labels, reader.label_name, vectors)
    method.require(labels.task)

    plan = Plan(
        scenario=with_defaults(
            method.suit(scenario), inputs, [described[s].training for s in sources], labels.outputs
        ),
        sites=tuple(described),
        rows=tuple(d.training for d in described.values()),
        inputs=inputs,
        labels=labels,
        lopsided=lopsided,
    )
    plan, of_model = checked(plan, counts)
    plan = plan.model_copy(update={"every_row": method.fits_every_row(plan)})
    stops, notices = reader.accepted.sort([*notices, *of_model])
    return Enrolment(
        plan,
        described,
        notices=notices,
        generated=[site for site in reader.generated() if site in described],
        stops=[stop for stop in stops if not _planted(stop, scenario)],
    )


def _planted(stop: Stop, scenario: Scenario) -> bool:
    """Whether the scenario's `harm` is its cause. Only this kind is planted before the sums."""
    columns = [harm.column for harm in scenario.harm if harm.kind == "unit-mix-up"]
    kind, _, subject = (stop.entry or "").partition(":")
    return kind in ("other-units", "out-of-range", "categories") and any(
        column is None or fold(column) == fold(subject) for column in columns
    )
