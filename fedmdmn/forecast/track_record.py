"""What a run learnt of its sources, from which any site's forecast is made. It holds no rows."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from fedmdmn.diagnostics.shift import Profile
from fedmdmn.forecast.implied import Implied
from fedmdmn.forecast.ranges import Link, Mixture, expected, informative
from fedmdmn.forecast.recalibration import Prior
from fedmdmn.forecast.rehearsals import Rehearsal
from fedmdmn.results.run import RehearsalScores
from fedmdmn.results.sites import Forecast
from fedmdmn.tasks.task import Task

FEWEST_FOR_A_RANGE = 3
"""Two sites say next to nothing of the spread between sites."""
NOT_REHEARSED = "the run made no rehearsals. Run it again with `forecast: true`."


class TrackRecord(BaseModel):
    format: int = 1
    spread: float = 1.0
    """What calibrates the model, or its anchor if it has one."""
    rehearsals: list[Rehearsal] = []
    anchor_rehearsals: list[Rehearsal] = []
    shortage: str = NOT_REHEARSED
    """Why there are no more rehearsals."""
    sources: Profile | None = None

    def prior(self) -> Prior:
        """How far off the model was in rehearsal. One imagined site, far off, stands among them."""
        found = [rehearsal.truth.miscalibration for rehearsal in self.rehearsals]
        offset = max(sum(each.offset for each in found), 0) + 0.5**2
        slope = sum(each.log_slope**2 for each in found) + 0.3**2
        return Prior((offset / (len(found) + 1)) ** 0.5, (slope / (len(found) + 1)) ** 0.5)

    def entry(self, link: Link, mixture: Mixture, ranged: bool = False) -> Forecast:
        """One score's place in a `forecast`. With `ranged`, labels bear out a range."""
        estimate, low, high = (round(link.back(mixture.quantile(q)), 6) for q in (0.5, 0.05, 0.95))
        count = len(informative(link.score, self.rehearsals))
        if ranged or count >= FEWEST_FOR_A_RANGE:
            return Forecast(estimate=estimate, low=low, high=high)
        cause = self.shortage if count == len(self.rehearsals) else "the others did not define it."
        had = f"A range needs {FEWEST_FOR_A_RANGE} rehearsals, and there are {count}"
        return Forecast(estimate=estimate, low=None, high=None, why=f"{had}: {cause}")

    def forecast(
        self, task: Task, rows: int, implied: Mapping[str, Implied]
    ) -> dict[str, Forecast]:
        """A target's `forecast`, from what its rows imply."""
        found = {}
        for score in task.foreseen:
            if own := implied.get(score.name):
                link = Link(score, rows)
                found[score.name] = self.entry(link, expected(link, own, self.rehearsals))
            else:
                why = "The site has too few rows, or too few of some outcome, to define it."
                found[score.name] = Forecast(estimate=None, low=None, high=None, why=why)
        return found


def rehearsal_entry(
    task: Task, rehearsal: Rehearsal, in_forecast: bool, in_choice: bool
) -> RehearsalScores:
    """Its place in a result's `rehearsals`."""
    scores, ranges = rehearsal.truth.scores, {}
    for score in task.foreseen:
        if informative(score, [rehearsal]):
            link, name = Link(score, rehearsal.n), score.name
            own = rehearsal.implied[name]
            middle, reach = link.seen(scores[name], own), 1.645 * link.chance(rehearsal) ** 0.5
            ranges[name] = round(link.back(middle - reach), 6), round(link.back(middle + reach), 6)
    rounded = {name: round(value, 6) for name, value in scores.items()}
    facts: dict[str, Any] = rehearsal.model_dump(exclude={"implied", "truth"}) | rounded
    return RehearsalScores(
        **facts,
        implied={name: round(each.mean, 6) for name, each in rehearsal.implied.items()},
        ranges=ranges,
        in_forecast=in_forecast,
        in_choice=in_choice,
    )
