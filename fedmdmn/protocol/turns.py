"""Each message to a real site is numbered, so that one may be sent again and none be missed."""

from typing import NamedTuple, Self

from flwr.app import Message

FINISHED, FAILED = "finished", "failed"
"""In place of an attempt, in a run's last message."""


class Turn(NamedTuple):
    attempt: str
    """New whenever the coordinator starts, or goes back to its checkpoint."""
    number: int = 0
    """How many messages of this attempt the site has had."""

    @classmethod
    def of(cls, message: Message) -> Self:
        attempt, number = message.metadata.group_id.split()
        return cls(attempt, int(number))

    def mark(self, message: Message) -> Message:
        message.metadata.group_id = f"{self.attempt} {self.number}"
        return message

    def next(self) -> "Turn":
        return Turn(self.attempt, self.number + 1)
