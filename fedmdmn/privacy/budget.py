"""What a site has spent of its patients' privacy, kept on its own disk."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedmdmn.errors import Refusal
from fedmdmn.privacy.noise import epsilon_of, rho_of
from fedmdmn.values import Floats

_ROUNDING = 1 + 1e-12
_TABLE = "CREATE TABLE IF NOT EXISTS spent (run, question, rho, answer)"


def answers_in(file: Path) -> int:
    """How many noised answers a site's record holds."""
    if not file.exists():
        return 0
    with closing(sqlite3.connect(file, timeout=60)) as book, book:
        book.execute(_TABLE)
        return int(book.execute("SELECT count(*) FROM spent").fetchone()[0])


@dataclass(frozen=True)
class Budget:
    """The most that all runs together may spend at a site, and the file that counts it.

    The file holds each noised answer too. A question that is asked again, as after a resume, gets
    the same answer, which tells nothing new and so costs nothing.
    """

    file: Path
    epsilon: float
    delta: float
    durable: bool = True
    """Whether a cost must outlast a power cut, and not just a kill. That takes some 30 ms."""

    def answer(
        self, run: str, allowed: float, question: str, rho: float, noised: Callable[[], Floats]
    ) -> Floats:
        """The answer, once its cost `rho` is on the disk. `allowed` is the whole run's cost.

        A run that could not finish within the budget is refused before it spends anything.
        """
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.file, timeout=60)) as book, book:
            book.execute(f"PRAGMA synchronous = {'FULL' if self.durable else 'OFF'}")
            book.execute("BEGIN IMMEDIATE")
            book.execute(_TABLE)
            known = "SELECT answer FROM spent WHERE run = ? AND question = ?"
            if found := book.execute(known, (run, question)).fetchone():
                return np.frombuffer(found[0], "<f8").copy()
            costs = "SELECT total(rho * (run = ?)), total(rho * (run != ?)) FROM spent"
            own, others = book.execute(costs, (run, run)).fetchone()
            if others + allowed > rho_of(self.epsilon, self.delta) * _ROUNDING:
                raise Refusal(self._too_much(others, allowed))
            if not 0 < rho <= allowed * _ROUNDING - own:
                raise Refusal("the run asks for more than its privacy.epsilon allows.")
            answer = noised()
            row = run, question, rho, answer.astype("<f8").tobytes()
            book.execute("INSERT INTO spent VALUES (?, ?, ?, ?)", row)
        return answer

    def _too_much(self, spent: float, more: float) -> str:
        before, after = epsilon_of(spent, self.delta), epsilon_of(spent + more, self.delta)
        left = epsilon_of(max(rho_of(self.epsilon, self.delta) - spent, 0), self.delta)
        mend = f" Lower privacy.epsilon to under {left:.3g}." if left > 0.01 else ""
        return (
            f"its privacy budget is epsilon {self.epsilon:g}. It has spent {before:.3g} on other "
            f"settings or data, and this run would bring that to {after:.3g}, at its delta of "
            f"{self.delta:g}.{mend}"
        )
