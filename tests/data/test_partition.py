import numpy as np
import pytest

from fedmdmn.data.partition import cut, overlapping
from fedmdmn.data.reader import Inputs, Rows
from fedmdmn.data.signals.spec import WindowSpec


def rows_of(count, recording=None):
    return Rows(None, np.arange(count), None, str, recording=recording)


def test_a_random_cut_loses_and_repeats_no_row():
    kept, aside = cut(rows_of(50), np.arange(10, 50), 0.25, seed=0)
    assert len(aside) == 10
    assert sorted([*kept, *aside]) == list(range(10, 50))


@pytest.mark.parametrize(("length", "step"), [(100, 50), (100, 10), (100, 33), (5, None), (8, 1)])
def test_no_kept_window_shares_a_sample_with_one_set_aside_and_no_more_are_dropped(length, step):
    spec = WindowSpec(kind="signals", window=length / 100, step=step and step / 100, split="time")
    gap = overlapping(spec, Inputs(modality="signal", shape=(1,), preprocessing={"rate": 100}))
    kept, aside = cut(rows_of(40, np.zeros(40, int)), np.arange(40), 0.25, 0, gap)
    step = step or length // 2
    assert length <= (aside.min() - kept.max()) * step < length + step


def test_a_recording_too_short_to_cut_is_kept_whole():
    recording = np.repeat([0, 1], [6, 20])
    kept, aside = cut(rows_of(26, recording), np.arange(26), 0.5, 0, gap=4)
    assert (list(kept), list(aside)) == (list(range(12)), list(range(16, 26)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("labelled", [True, False])
def test_by_default_no_recording_is_on_both_sides(seed, labelled):
    gap = overlapping(WindowSpec(kind="signals"), Inputs(modality="signal", shape=(1,)))
    recording = np.repeat(np.arange(10), 6)
    y = np.minimum(recording, 3)  # three classes have one recording each
    kept, aside = cut(
        rows_of(60, recording), np.arange(60), 0.2, seed, gap, y if labelled else None
    )
    assert (len(kept), len(aside)) == (48, 12)
    assert not set(recording[kept]) & set(recording[aside])
    assert not labelled or set(y[kept]) == {0, 1, 2, 3}


@pytest.mark.parametrize("y", [np.repeat([0, 1], 10), np.arange(20) % 2])
def test_a_source_with_two_recordings_trains_on_both(y):
    kept, aside = cut(rows_of(20, np.repeat([0, 1], 10)), np.arange(20), 0.1, 0, None, y)
    assert (len(kept), len(aside)) == (20, 0)
