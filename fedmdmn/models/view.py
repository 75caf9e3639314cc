"""The tamed view of a vector: no one value, and no row's overall size, can swamp the rest."""

from torch import Tensor, nn

USUAL_COLUMNS = 32
"""A row's length is measured as if it also had this many columns of the usual size.

Among hundreds of columns, length is mostly a nuisance: a picture's contrast, or a text's size.
Among a few it is the signal, as when all of a patient's values are high, so it is kept.
"""


def tamed(z: Tensor) -> Tensor:
    """Draw in the long tails of z-scores (..., columns), then bring each row to about one length.

    A value within one standard deviation hardly moves, and a larger one counts by its logarithm.
    No two rows get the same view, and nothing is learnt from the data.
    """
    size = z.abs().clamp(max=1e18)  # whose square float32 still holds
    drawn = z.sign() * (size + (size * size + 1).sqrt()).log()  # asinh, whose own kernel is slow
    squares = (drawn * drawn).sum(dim=-1, keepdim=True)
    return drawn * ((z.shape[-1] + USUAL_COLUMNS) / (squares + USUAL_COLUMNS)).sqrt()


class Tamed(nn.Module):
    """Flattens each row, and gives its tamed view."""

    def forward(self, x: Tensor) -> Tensor:
        return tamed(x.flatten(1))
