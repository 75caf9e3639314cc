"""How far a fit has come, when it goes on until the sources' loss has levelled off.

A plan has a fixed number of stages, along which the learning rate falls and rho rises. With
`rounds` given, each stage is one round. Otherwise the fit waits a quarter of the way through, where
both are at 85% of their height, for as long as the loss still falls. The remaining stages are then
spread over as many rounds again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

PAUSE = 0.25
LEVEL = 0.02
"""The loss is level when doubling the rounds has added less than this share to its whole fall."""
LONGEST = 6
"""The most rounds, as a multiple of the fewest."""
MEASUREMENTS = 12
"""In the fewest rounds, so that there are three before the wait begins."""


def is_level(losses: Sequence[float]) -> bool:
    """Of losses at even steps from the untrained model's. Taking the lowest allows for noise."""
    best, best_half_way = min(losses), min(losses[: (len(losses) + 1) // 2])
    return best_half_way - best <= LEVEL * (losses[0] - best)


@dataclass(frozen=True)
class Schedule:
    stages: int
    fixed: bool
    losses: Sequence[float] = ()
    """The sources', before the first round and then at each `step`, until the wait ends."""

    @property
    def most_rounds(self) -> int:
        return self.stages * (1 if self.fixed else LONGEST)

    @property
    def step(self) -> int:
        return max(1, self.stages // MEASUREMENTS)

    @property
    def measured(self) -> int:
        """After how many rounds the last loss was taken."""
        return (len(self.losses) - 1) * self.step

    @property
    def level(self) -> bool:
        return self.measured >= max(self._pause, 2) and is_level(self.losses)

    @property
    def waiting(self) -> bool:
        return not (self.fixed or self.level or 2 * (self.measured + self.step) > self.most_rounds)

    def wants_loss(self, done: int) -> bool:
        return self.waiting and done == self.measured + self.step

    @property
    def rounds(self) -> int:
        """In all. While it waits, that is as many as it would take if the next loss were level."""
        return self._waited + max(self._waited, self.stages - self._pause)

    def stage(self, done: int) -> int:
        """That of the next round; `stages` after the last. None is skipped."""
        if done <= self._waited:
            return min(done, self._pause)
        left = self.stages - self._pause
        return min(
            self._pause + (done - self._waited) * left // (self.rounds - self._waited), self.stages
        )

    @property
    def _pause(self) -> int:
        return int(PAUSE * self.stages)

    @property
    def _waited(self) -> int:
        """The round at which the wait ends, or next can."""
        return max(self._pause, self.measured + self.step * self.waiting)
