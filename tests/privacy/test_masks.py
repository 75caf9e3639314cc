from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from fedmdmn.errors import RunError
from fedmdmn.privacy.masks import Keyring, blocks, neighbours, total


def met(count):
    rings = {f"s{i}": Keyring(f"s{i}") for i in range(count)}
    for ring in rings.values():
        ring.peers = {name: other.offer for name, other in rings.items()}
    return rings


@pytest.mark.parametrize("count", [2, 3, 4, 5, 6, 23])
def test_masks_cancel_in_the_total(count):
    rings, rng = met(count), np.random.default_rng(count)
    values = {
        site: {
            "single": rng.normal(size=(3, 4)).astype(np.float32),
            "double": rng.normal(size=50) * 10.0 ** rng.integers(-9, 13, 50),
            "count": np.asarray(rng.integers(-(2**50), 2**50)),
            "loss": np.asarray(-1e-20),
        }
        for site in rings
    }
    sent = [ring.mask(values[site], list(rings), 0) for site, ring in rings.items()]
    for name, close in (("single", 1e-6), ("double", 1e-13), ("count", 0), ("loss", 1e-13)):
        own = np.stack([each[name] for each in values.values()])
        found = total((each[name] for each in sent), own.dtype)
        assert (found.dtype, found.shape) == (own.dtype, own.shape[1:])
        assert (abs(found - own.sum(axis=0)) <= close * (1 + abs(own).sum(axis=0))).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_sum_short_of_the_total_is_uniform_noise(dtype):
    rings = met(6)
    sent = [ring.mask({"x": np.zeros(2000, dtype)}, list(rings), 0)["x"] for ring in rings.values()]
    for size in range(1, 6):
        for some in combinations(sent, size):
            assert stats.kstest(sum(some)[0] / 2.0**64 + 0.5, "uniform").pvalue > 1e-9
    if dtype == np.float64:
        assert stats.kstest(sent[0][1] / 2.0**52, "uniform").pvalue > 1e-9


def test_no_mask_is_used_twice():
    rings, zeros = met(3), {"x": np.zeros(9, np.float32), "y": np.zeros(9, np.float32)}
    ring = rings["s0"]
    first, second = (ring.mask(zeros, list(rings), number) for number in (0, 1))
    assert not (first["x"] == second["x"]).any() and not (first["x"] == first["y"]).any()
    with pytest.raises(RunError, match="twice"):
        ring.mask(zeros, list(rings), 1)


def test_a_site_that_starts_again_with_its_old_key_has_new_masks():
    peers, zeros = met(3), {"x": np.zeros(9, np.float32)}
    sent = []
    for ring in (Keyring("s0", b"k" * 32), Keyring("s0", b"k" * 32)):
        ring.peers = peers["s0"].peers
        sent.append(ring.mask(zeros, list(peers), 0)["x"])
    assert not (sent[0] == sent[1]).any()


@pytest.mark.parametrize("value", [np.float32(5e10), np.float64(2e18), np.nan, np.inf])
def test_a_value_that_would_wrap_round_is_refused(value):
    rings = met(3)
    with pytest.raises(RunError, match="its update is not finite, or too large"):
        rings["s0"].mask({"update": np.array([value])}, list(rings), 0)


def test_in_a_small_federation_every_site_is_a_neighbour():
    assert neighbours("a", "abcde") == set("bcde")
    assert neighbours("a", "abcdefgh") == set("bcgh")


def test_every_block_has_three_sites_or_more():
    assert blocks("abcdefg") == [tuple("aceg"), tuple("bdf")]
    assert blocks("abcde") == [tuple("abcde")]
