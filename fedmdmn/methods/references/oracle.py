"""A ceiling, not a method: FedAvg in which the targets train on their own labels."""

from torch import Tensor

from fedmdmn.methods.fedavg import FedAvg


class Oracle(FedAvg):
    """The targets carry half of the loss. They train on rows that are not scored."""

    name = "oracle"
    sees_target_labels = True

    def shares(self) -> Tensor:
        return (super().shares() + self.plan.target_shares()) / 2
