"""What `comparison.json` and `study.json` have in common."""

from fedmdmn.results.record import Record, Summary


class FailedRun(Record):
    run: str
    folder: str = ""
    message: str


class BatchSummary(Summary):
    name: str
    task: str
    score: str
    higher_is_better: bool
    seeds: list[int]
    generated: list[str]
    notes: list[str]
    failed: list[FailedRun]
    representative_run: str | None
    """The folder of the run that a report shows in detail."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1
