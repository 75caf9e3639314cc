import numpy as np
import pytest
import torch

from fedmdmn.data import open_reader
from fedmdmn.data.features import Dense, Pixels
from fedmdmn.data.harm import harm_features, harm_labels, harm_rows, shifted_rows
from fedmdmn.data.reader import Rows
from fedmdmn.errors import UserError
from fedmdmn.scenario import Harm
from fedmdmn.tasks.task import Labels

CLASSES = Labels(task="classification", classes=("a", "b", "c", "d"))
NUMBER = Labels(task="regression")
ROWS = np.arange(2000)
Y = ROWS % 4
X = np.random.default_rng(0).normal(3, 0.5, size=(len(ROWS), 6)).astype(np.float32)
LABEL_KINDS = ["label-noise", "swap-classes", "shift-classes", "class-skew", "unrelated"]


def harm(kind, **keys):
    return Harm(site="s", kind=kind, **keys)


def labels_after(kind, seed=0, **keys):
    return harm_labels(harm(kind, **keys), Y, ROWS, CLASSES, seed)[0]


@pytest.mark.parametrize(
    ("kind", "classes", "mapping"),
    [
        ("swap-classes", (), [1, 0, 2, 3]),
        ("swap-classes", ("D", "b"), [0, 3, 2, 1]),
        ("shift-classes", (), [1, 2, 3, 0]),
        ("shift-classes", ("a", "d", "c"), [3, 1, 0, 2]),
        ("feature-noise", (), [0, 1, 2, 3]),
        ("unit-mix-up", (), [0, 1, 2, 3]),
    ],
)
def test_each_class_becomes_the_one_its_harm_names(kind, classes, mapping):
    assert labels_after(kind, classes=classes).tolist() == mapping * 500


def test_strength_is_the_share_struck_and_a_stronger_harm_strikes_the_same_rows():
    weak, strong = (labels_after("shift-classes", strength=s) != Y for s in (0.2, 0.7))
    assert (weak.sum(), strong.sum()) == (400, 1400)
    assert strong[weak].all()


def kept_by_shift(labels, task="classification", group=None, **keys):
    rows = Rows(x=X, ids=ROWS, labels=labels, group=group, where=str)
    return shifted_rows(harm("label-shift", **keys), rows, task, 0)


def test_label_shift_tilts_the_classes_in_their_order_however_they_are_spelt():
    spelt = np.array(["2", "9", "10", ""])[Y]
    assert np.bincount(Y[kept_by_shift(spelt, factor=4)], minlength=4).tolist() == [
        125,
        250,
        500,
        0,
    ]
    weak, strong = (kept_by_shift(spelt, factor=1 / 16, strength=s) for s in (0.5, 1))
    assert np.bincount(Y[weak]).tolist() == [500, 250, 125] and weak[strong].all()


def test_label_shift_favours_high_quantities_and_keeps_a_group_whole():
    kept = kept_by_shift(ROWS * 1.0, "regression", group=ROWS // 2, factor=5)
    assert (kept[:1000].sum(), kept[1000:].sum()) == (200, 1000)
    assert (kept[::2] == kept[1::2]).all()


def test_the_rows_struck_follow_the_seed():
    first, again, other = (labels_after("shift-classes", s, strength=0.5) for s in (0, 0, 1))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("kind", [*LABEL_KINDS, "feature-noise"])
def test_a_harm_of_no_strength_changes_nothing(kind):
    y, kept = harm_labels(harm(kind, strength=0), Y, ROWS, CLASSES, 0)
    assert (y.tolist(), kept.tolist()) == (Y.tolist(), ROWS.tolist())
    assert (harm_features(harm(kind, strength=0), Dense(X), 0).take(ROWS).numpy() == X).all()


@pytest.mark.parametrize("kind", ["label-noise", "unrelated"])
def test_random_labels_are_right_only_by_chance(kind):
    assert np.mean(labels_after(kind) == Y) == pytest.approx(0.25, abs=0.03)


def test_label_noise_in_regression_deals_the_same_values_to_other_rows():
    y, _ = harm_labels(harm("label-noise"), ROWS.astype(np.float32), ROWS, NUMBER, 0)
    assert sorted(y) == ROWS.tolist()
    assert abs(np.corrcoef(y, ROWS)[0, 1]) < 0.1


def test_class_skew_drops_only_training_rows_of_the_other_classes():
    y, kept = harm_labels(harm("class-skew", strength=0.8, classes="c"), Y, ROWS[:1000], CLASSES, 0)
    assert (y == Y).all()
    assert kept.max() < 1000
    assert (Y[kept] == 2).sum() == 250
    assert (Y[kept] != 2).sum() == pytest.approx(150, abs=30)


def test_feature_noise_is_fixed_for_each_row_and_drowns_it_at_full_strength():
    noisy = harm_features(harm("feature-noise"), Dense(X), 0)
    x = noisy.take(ROWS)
    assert torch.equal(noisy.take(np.array([7, 3])), x[[7, 3]])
    assert (float(x.mean()), float(x.std())) == pytest.approx((3, 1), abs=0.06)
    assert abs(np.corrcoef(x.flatten(), X.flatten())[0, 1]) < 0.05
    half = harm_features(harm("feature-noise", strength=0.5), Dense(X), 0).take(ROWS)
    assert torch.allclose(half, (x + torch.from_numpy(X)) / 2, atol=1e-5)


def test_unrelated_reorders_the_values_of_struck_images_and_leaves_the_originals():
    pixels = Pixels(np.random.default_rng(0).integers(256, size=(20, 4, 4, 3), dtype=np.uint8))
    clean = pixels.take(ROWS[:20])
    x = harm_features(harm("unrelated", strength=0.5), pixels, 0).take(ROWS[:20])
    assert int((x != clean).flatten(1).any(dim=1).sum()) == 10
    assert torch.equal(x.flatten(1).sort().values, clean.flatten(1).sort().values)
    assert torch.equal(pixels.take(ROWS[:20]), clean)


@pytest.fixture
def table():
    reader = open_reader({"kind": "hospitals", "sites": 2, "rows": 40})
    return reader, reader.read("h01")


def test_a_unit_mix_up_multiplies_one_column_in_the_struck_rows(table):
    reader, rows = table
    mixed = harm_rows(harm("unit-mix-up", column="BMI", factor=100, strength=0.25), rows, reader, 0)
    ratio = {k: mixed.x.columns[k].values / rows.x.columns[k].values for k in ("bmi", "age")}
    assert sorted(ratio["bmi"]) == pytest.approx([1] * 30 + [100] * 10)
    assert (ratio["age"] == 1).all()


@pytest.mark.parametrize(
    ("planted", "message"),
    [
        (harm("unit-mix-up", column="bni"), 'no column of numbers named "bni"'),
        (harm("label-noise", classes="a"), "label-noise takes no classes"),
        (harm("feature-noise", column="age"), "feature-noise takes no column"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(table, planted, message):
    with pytest.raises(UserError, match=message):
        harm_rows(planted, table[1], table[0], 0)


@pytest.mark.parametrize(
    ("planted", "labels", "message"),
    [
        (harm("swap-classes", classes=("a", "z")), CLASSES, 'no class named "z"'),
        (harm("swap-classes", classes=("a", "A")), CLASSES, "name two classes"),
        (harm("swap-classes", classes=("a", "b", "c")), CLASSES, "name two classes"),
        (harm("class-skew", classes="d"), CLASSES, "leaves .* no rows"),
        (harm("shift-classes"), NUMBER, "needs classes"),
    ],
)
def test_a_harm_that_does_not_fit_the_labels_is_refused(planted, labels, message):
    with pytest.raises(UserError, match=message):
        harm_labels(planted, Y, ROWS[:3], labels, 0)


def test_feature_noise_on_tokens_is_refused():
    with pytest.raises(UserError, match="tokens"):
        harm_features(harm("feature-noise"), Dense(np.ones((5, 3), dtype=np.int64)), 0)
