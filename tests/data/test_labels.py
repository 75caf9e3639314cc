import numpy as np
import pytest
from federations import change, run, scenario, write_sites

import fedmdmn
from fedmdmn.data.labels import count_labels, encode
from fedmdmn.data.reader import Rows
from fedmdmn.errors import UserError
from fedmdmn.tasks import task_class
from fedmdmn.tasks.classes import lone_classes, quantity_as_classes

TASK = "classification"


def agree_labels(sources, task):
    return task_class(task).agree(sources, vectors=True)[0]


def rows_of(*labels):
    return Rows(None, np.arange(len(labels)), np.array(labels), lambda i: f"f.csv: row {i + 2}")


def test_spellings_are_one_class_under_the_commonest_and_numbers_sort_as_numbers():
    labels = agree_labels({"a": {"Ill": 3, "10": 2}, "b": {"ill ": 1, "9": 2}}, TASK)
    assert (labels.classes, labels.shares) == (("9", "10", "Ill"), (0.25, 0.25, 0.5))
    assert list(encode(rows_of("ILL", "9", "10"), labels)) == [2, 0, 1]


def test_a_class_that_no_source_has_is_named_by_row():
    with pytest.raises(UserError, match=r'f.csv: row 3: no source trains on the class "z"'):
        encode(rows_of("x", "z"), agree_labels({"a": {"x": 1, "y": 1}}, TASK))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["x", "", "y"], 'row 3: no label, at the source "a"'),
        (["", ""], 'the source "a" has no labels'),
        (list(map(str, range(1001))), "1,001 classes, over the limit"),
        (["x", "X"], "Training needs two classes"),
    ],
)
def test_labels_that_cannot_train_are_refused(labels, message):
    with pytest.raises(UserError, match=message):
        agree_labels({"a": count_labels("a", rows_of(*labels), TASK)}, TASK)


def test_a_quantity_taken_for_classes_is_pointed_to_regression():
    days = agree_labels({"a": {f"{n}.5": 1 for n in range(30)}}, TASK)
    digits = agree_labels({"a": {str(n): 1 for n in range(10)}}, TASK)
    assert [n.kind for n in quantity_as_classes(days)] == ["numeric-classes"]
    assert quantity_as_classes(digits) == []
    with pytest.raises(UserError, match="task to regression"):
        encode(rows_of("31.5"), days)


def test_a_class_that_one_source_alone_has_is_named():
    def found(**sources):
        return [n.message for n in lone_classes(sources, agree_labels(sources, TASK))]

    assert '"2" at b.' in found(a={"0": 5, "1": 5}, b={"1": 5, "2": 5}, c={"0": 1})[0]
    assert found(a={"Ill": 5, "well": 5}, b={"ill": 5, "well": 1}) == []
    assert found(a={"ill": 5, "well": 5}) == []


@pytest.mark.parametrize(
    ("other", "classes"),
    [
        ({"False": 9, "True": 9}, ("False", "True")),
        ({"YES": 30}, ("0", "1")),
        ({"n": 1}, ("0", "1")),
    ],
)
def test_ways_to_write_no_and_yes_are_two_classes(other, classes):
    labels, notices = task_class(TASK).agree(
        {"a": {"0": 5, "1": 5}, "b": other, "c": {"0": 1, "1": 1}}, True
    )
    assert (labels.classes, notices) == (classes, [])
    assert list(encode(rows_of("no", "1", "TRUE", "0"), labels)) == [0, 1, 1, 0]
    assert agree_labels({"a": {"0": 1, "no": 1, "2": 1}}, TASK).classes == ("0", "2", "no")


def test_a_class_at_the_target_alone_counts_as_wrong_and_is_warned_of(tmp_path):
    data = write_sites(tmp_path / "sites")
    change(tmp_path / "sites" / "t.npz", y=lambda y: np.append(y[:-4], [7] * 4))
    keys = scenario(data, method="fedavg", privacy={"min_count": 1})
    result = run(keys, tmp_path / "run")
    entry = result["targets"]["t"]
    assert entry["scored"] == entry["n"] == np.sum(entry["confusion"]) + 4
    assert entry["accuracy"] == pytest.approx(np.trace(entry["confusion"]) / entry["n"])
    for found in (result, fedmdmn.check(keys)):
        [warning] = [w["message"] for w in found["warnings"] if w["kind"] == "unknown-class"]
        assert 'class "7". Such rows (4 here)' in warning


def test_a_wild_label_is_read_as_none_at_a_source_and_at_a_target(tmp_path):
    data = write_sites(tmp_path, dict.fromkeys("abt", 40), task="regression")
    for site, label in (("a", 7000), ("t", -999)):
        change(tmp_path / f"{site}.npz", y=lambda y, label=label: np.append(y[:-1], label))
    keys = scenario(data, method="fedavg")
    for found in (fedmdmn.check(keys), run(keys, tmp_path / "run")):
        told = {w["site"]: w["message"] for w in found["warnings"] if w["kind"] == "wild-label"}
        assert told.keys() == {"a", "t"}
        assert "7000" in fedmdmn.check(keys)["warnings"][0]["message"]
        assert all("read as none" in message for message in told.values())
