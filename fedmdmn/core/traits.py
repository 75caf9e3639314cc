"""What a method declares about itself: all that is needed to check a scenario."""

from typing import TYPE_CHECKING, Any, ClassVar

from fedmdmn.errors import UserError
from fedmdmn.scenario import Scenario, Settings
from fedmdmn.tasks import TaskName

if TYPE_CHECKING:
    from fedmdmn.core.plan import Plan


class Traits:
    """A method's name, options and demands. `Method` adds its rounds."""

    name: str
    Options: ClassVar[type[Settings]] = Settings
    needs: ClassVar[tuple[str, ...]] = ()
    """What the scenario must `allow`: "row-features" or "pooled-rows"."""
    shares_models: ClassVar[bool] = False
    """Whether it sends one site's own model to another. A real site must agree to that."""
    regression: ClassVar[bool] = True
    """Whether it can predict a number as well as a class."""
    survival: ClassVar[bool] = False
    """Whether it meets labels only through `plan.task`, at their own site, as survival needs."""
    reference: ClassVar[str | None] = None
    """Why its scores are no fair federated result, if they are not."""
    allows_absence: ClassVar[bool] = False
    """Whether its rounds can do without some sources."""
    averages_updates: ClassVar[bool] = True
    """Whether each round moves the shared model by the sites' updates, as a server step assumes."""
    sees_target_labels: ClassVar[bool] = False
    adapts: ClassVar[bool] = True
    """Whether it is meant to use the targets' rows. What a fit did use is seen, in `Fit.uses`."""
    needs_a_target: ClassVar[bool] = True
    """If it adapts, whether it has nothing to offer a fit with no target."""
    learns: ClassVar[bool] = True
    """Whether it uses any site's labels."""
    self_trains: ClassVar[bool] = False
    """Whether it makes a target's predictions surer, so that their confidence says nothing."""

    def __init_subclass__(cls, **keys: Any) -> None:
        super().__init_subclass__(**keys)
        if cls.sees_target_labels and not cls.reference:
            cls.reference = "trained with the targets' labels, on rows that are not scored"

    @classmethod
    def can_do(cls, task: TaskName) -> bool:
        return task == "classification" or (cls.regression and (task != "survival" or cls.survival))

    @classmethod
    def require(cls, task: TaskName) -> None:
        if not cls.can_do(task):
            why = f"cannot do {task}" if cls.regression else "needs classes"
            raise UserError(f"method: {cls.name} {why}. Use mdmn or linear for {task}.")

    @classmethod
    def labels_asked(cls, scenario: Scenario) -> int:
        """How many labels a class each target is to hand over. Those rows are then not scored."""
        return 0

    @classmethod
    def fits_every_row(cls, plan: "Plan") -> bool:
        """Whether a source holds no rows back, and so is scored on those that it taught."""
        return False

    @classmethod
    def sums_every_row(cls, plan: "Plan", rows: int) -> bool:
        """Whether a source of so many rows has its validation rows in sums, if in no batch."""
        return plan.every_row

    @classmethod
    def reading(cls, scenario: Scenario) -> Scenario:
        """Change how the sites read their data, before any of them does."""
        return scenario

    @classmethod
    def suit(cls, scenario: Scenario) -> Scenario:
        """Fill in the settings that this method wants otherwise than the data's defaults."""
        return scenario
