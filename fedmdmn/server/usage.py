"""What a fit's method has been seen to do, whatever it declares."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

import torch
from torch import Tensor

from fedmdmn.core.exchange import Payload
from fedmdmn.results.run import Traffic


def _bytes(payloads: Iterable[Payload]) -> int:
    return sum(value.nbytes for payload in payloads for value in payload.values())


@dataclass
class Usage:
    """Bytes are those of the tensors in the method's own exchanges, over all sites."""

    up: int = 0
    down: int = 0
    survey_up: int = 0
    survey_down: int = 0
    reads_survey: int = 0
    """1 if the method reads the distances between sites. Only then is the survey its own cost."""
    asks_targets: int = 0

    def add(
        self, shared: Payload, each: Mapping[str, Payload], replies: Mapping[str, Payload]
    ) -> None:
        """One exchange."""
        self.up += _bytes(replies.values())
        self.down += len(replies) * _bytes([shared]) + _bytes(each.get(s, {}) for s in replies)

    def charge(self, others: Iterable["Usage"]) -> None:
        """Count other fits' bytes as this one's."""
        for traffic in [other.traffic for other in others if other is not self]:
            self.up, self.down = self.up + traffic.up, self.down + traffic.down

    @property
    def traffic(self) -> Traffic:
        return Traffic(
            up=self.up + self.reads_survey * self.survey_up,
            down=self.down + self.reads_survey * self.survey_down,
        )

    def tensor(self) -> Tensor:
        """For a checkpoint."""
        return torch.tensor(astuple(self))

    def restore(self, saved: Tensor) -> None:
        vars(self).update(vars(Usage(*saved.tolist())))
