"""Several pieces of server code advance together, and their exchanges share round trips.

Each is written as if it were alone, and runs as a strand: a greenlet that gives way whenever it
waits. Once every strand waits, all that they asked for is delivered at once. Only one runs at a
time, in a fixed order, and each keeps its own random state.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from typing import Generic, TypeVar

import torch
from greenlet import GreenletExit, getcurrent, greenlet

Q = TypeVar("Q")
A = TypeVar("A")
T = TypeVar("T")


@contextmanager
def _keeping_torch_state() -> Iterator[None]:
    random, gradients = torch.get_rng_state(), torch.is_grad_enabled()
    torch.set_grad_enabled(True)
    try:
        yield
    finally:
        torch.set_rng_state(random)
        torch.set_grad_enabled(gradients)


class _Strand(greenlet):
    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__()
        self.gr_context = copy_context()
        self.work = work
        self.ready: Callable[[], bool] = lambda: True
        self.outcome: object = None
        self.fault: BaseException | None = None

    def run(self) -> None:
        try:
            self.outcome = self.work()
        except GreenletExit:
            raise
        except BaseException as error:  # `together` raises it where the strand was started
            self.fault = error


class Lockstep(Generic[Q, A]):
    """`deliver` is one round trip: it takes some questions, and gives an answer to each."""

    def __init__(self, deliver: Callable[[list[Q]], Sequence[A]]) -> None:
        self._deliver = deliver
        self._strands: list[_Strand] = []
        self._queued: dict[int, tuple[Q, list[A]]] = {}
        self.stalled = False
        """Whether every strand waits for another. The first that is ready in that case goes on."""

    def send(self, question: Q) -> A:
        """Wait for the next round trip, and give its answer."""
        answer: list[A] = []
        self._queued[id(answer)] = question, answer
        try:
            self.wait_until(lambda: bool(answer))
        finally:
            self._queued.pop(id(answer), None)
        return answer[0]

    def together(self, *works: Callable[[], T]) -> list[T]:
        """Do all of these, and give their results. The first to fail ends the others."""
        strands = [_Strand(work) for work in works]
        self._strands += strands
        try:
            self.wait_until(lambda: all(s.dead for s in strands) or any(s.fault for s in strands))
        finally:
            for strand in strands:
                self._strands.remove(strand)
                if strand:
                    strand.parent = getcurrent()
                    with _keeping_torch_state():
                        strand.throw()
        if error := next((strand.fault for strand in strands if strand.fault), None):
            raise error
        return [strand.outcome for strand in strands]  # type: ignore[misc]

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Let the other strands go on, until `ready`."""
        if ready():
            return
        with _keeping_torch_state():
            if (strand := getcurrent()) in self._strands:
                assert isinstance(strand, _Strand) and strand.parent is not None
                strand.ready = ready
                strand.parent.switch()
            else:
                self._drive(ready)

    def _drive(self, ready: Callable[[], bool]) -> None:
        while not ready():
            if self._advance():
                continue
            if not self._queued:
                if self.stalled:
                    raise RuntimeError("every fit waits for another")
                self.stalled = True
                continue
            self._round_trip()
        self.stalled = False

    def _round_trip(self) -> None:
        queued, self._queued = list(self._queued.values()), {}
        answers = self._deliver([question for question, _ in queued])
        for (_, box), answer in zip(queued, answers, strict=True):
            box.append(answer)

    def _advance(self) -> bool:
        """Run each strand that is ready until it waits again. False if none was."""
        moved = False
        for strand in list(self._strands):
            if not strand.dead and strand in self._strands and strand.ready():
                moved, self.stalled, strand.parent = True, False, getcurrent()
                strand.switch()
                if strand.fault:
                    break
        return moved
