import torch

from fedmdmn.models.view import USUAL_COLUMNS, tamed


def test_it_is_asinh_over_a_length_measured_with_some_usual_columns():
    z = 5 * torch.randn(7, 20, generator=torch.Generator().manual_seed(0))
    padded = torch.cat([z.asinh(), torch.ones(7, USUAL_COLUMNS)], dim=1)
    torch.testing.assert_close(tamed(z), z.asinh() / padded.square().mean(1, keepdim=True).sqrt())


def test_one_wild_value_hardly_turns_a_wide_row():
    z = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
    wild = z.index_fill(1, torch.tensor(0), 1000.0)
    assert torch.cosine_similarity(z, wild).max() < 0.1
    assert torch.cosine_similarity(tamed(z), tamed(wild)).min() > 0.9


def test_a_lone_column_keeps_its_order_and_any_value_stays_finite():
    z = torch.tensor([-3e38, -50, -1, 0, 0.1, 1, 2, 50, 3e38])[:, None]
    assert tamed(z).isfinite().all() and (tamed(z)[:, 0].diff() > 0).all()
