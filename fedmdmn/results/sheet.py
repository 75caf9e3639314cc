"""`sheet.json`: a table's model as a paper gives it, in the columns' own units."""

from fedmdmn.results.record import BySite, Interval, Record

SHEET = "sheet.json"


class Variable(Record):
    """A column. Its terms are its categories but the first, or its value and then a cube a knot."""

    name: str
    categories: list[str] = []
    is_date: bool = False
    """Its value is then the days since 1970."""
    unit: str | None = None
    knee: float | None = None
    """If given, `arcsinh(value / knee)` takes the value's place, in `held` and `knots` too."""
    held: Interval | None = None
    """A value outside these counts as the nearer."""
    knots: list[float] = []
    possible: Interval | None = None
    levels: list[int] = []
    """The only values that it had, if they are a few whole numbers."""


class Part(Record):
    """What one column adds to a sum."""

    terms: list[float]
    """The coefficient of each."""
    missing: float
    """What it adds if it has no value."""


class Sum(Record):
    intercept: float
    parts: dict[str, Part]


class Equation(Sum):
    gaps: dict[str, Sum] = {}
    """By column, what is added too if it has no value: the other columns' guess at its part."""
    sites: BySite = {}
    """What each site of the run adds to the intercept."""
    baseline: list[float] = []
    """With a horizon, the hazard in each equal step up to it, where the sum is 0."""


class Described(Record):
    """One column at one site."""

    present: int
    mean: float | None = None
    deviation: float | None = None
    counts: dict[str, int] = {}


class Cohort(Record):
    """One site's column of a Table 1."""

    rows: int
    events: int | None
    columns: dict[str, Described]


class SampleSize(Record):
    rows: int
    events: int | None
    """Of two classes, the rarer's."""
    parameters: int
    needed: int | None
    """The rows that so many parameters need."""


class Sheet(Record):
    variables: list[Variable]
    equations: list[Equation]
    """None unless the model is linear, and a second for competing events."""
    default_site: str | None
    cohorts: dict[str, Cohort]
    size: SampleSize
