import gzip
import shutil

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fedmdmn.data import open_reader
from fedmdmn.data.sets import stroke
from fedmdmn.errors import UserError


def prepare(warned=(), **data):
    reader = open_reader(data)
    rows = {site: reader.read(site) for site in reader.site_names()}
    summaries = {site: reader.summarise(site, r) for site, r in rows.items()}
    inputs, notices = reader.agree(summaries, list(rows))
    assert {notice.kind for notice in notices} == set(warned)
    return reader, rows, summaries, {s: reader.transform(s, r, inputs) for s, r in rows.items()}


def fit(rows, x, sources):
    labels = np.concatenate([rows[site].labels for site in sources])
    return LogisticRegression().fit(np.vstack([x[site].array for site in sources]), labels)


def test_heart_treats_zero_cholesterol_as_missing_and_transfers(shared_data):
    _, rows, summaries, x = prepare(kind="heart", path=shared_data)
    assert [x[site].array.shape for site in x] == [(303, 10), (294, 10), (123, 10), (200, 10)]
    assert summaries["switzerland"].missing["chol"] == 123
    assert (rows["switzerland"].labels == "disease").sum() == 115
    scores = [
        roc_auc_score(rows[t].labels, fit(rows, x, set(x) - {t}).decision_function(x[t].array))
        for t in x
    ]
    assert np.mean(scores) == pytest.approx(0.80, abs=0.01)


def test_parkinsons_has_a_site_a_subject_and_no_motor_score(shared_data):
    _, rows, _, _ = prepare(["long-tail", "wild-values"], kind="parkinsons", path=shared_data)
    assert list(rows) == [str(subject) for subject in range(1, 43)]
    assert sum(map(len, rows.values())) == 5875
    assert rows["1"].labels.dtype == float
    assert "motor_updrs" not in rows["1"].x.columns


def test_amazon_holds_its_test_rows_out_and_transfers(shared_data, tmp_path):
    shutil.copytree(shared_data / "amazon", tmp_path, dirs_exist_ok=True)
    tmp_path.chmod(0o700)
    packed = tmp_path / "dvd_train.svmlight.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    _, rows, _, x = prepare(kind="amazon", path=tmp_path)
    assert [(~r.held_out).sum() for r in rows.values()] == [2000] * 4
    assert rows["dvd"].where(2000) == "dvd_test.svmlight.gz: row 1"
    sources = ["books", "dvd", "electronics"]
    model = LogisticRegression(C=0.1).fit(
        sparse.vstack([x[site].matrix[:2000] for site in sources]),
        np.concatenate([rows[site].labels[:2000] for site in sources]),
    )
    assert model.score(x["kitchen"].matrix[2000:], rows["kitchen"].labels[2000:]) > 0.85


def test_every_hospital_helps_and_those_of_the_same_cluster_help_most():
    reader, rows, _, x = prepare(kind="hospitals")
    cluster = reader.clusters()
    assert reader.generated() == list(rows)
    assert np.bincount(list(cluster.values())).tolist() == [5] * 4

    def accuracy(near):
        sources = {t: [s for s in x if s != t and (cluster[s] == cluster[t]) == near] for t in x}
        return np.mean([fit(rows, x, sources[t]).score(x[t].array, rows[t].labels) for t in x])

    assert 0.65 < accuracy(near=False) < accuracy(near=True) - 0.05


def test_hospitals_depend_on_their_seed_alone():
    first, again, other = (
        prepare(kind="hospitals", sites=3, rows=40, seed=seed)[3]["h02"].array for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_stroke_has_24_countries_and_only_baseline_predictors(shared_data):
    reader, rows, _, _ = prepare(kind="stroke", path=shared_data)
    assert len(rows) == 24
    assert [column.name for column in rows["UK"].x.columns.values()] == list(stroke.BASELINE)
    poor = [(r.labels == "poor").mean() for r in rows.values()]
    assert [round(min(poor), 2), round(max(poor), 2)] == [0.32, 0.79]
    assert len(open_reader(reader.spec.model_dump() | {"site": "hospital"}).site_names()) == 49


def test_stroke_drops_unknown_outcomes_and_doubts_a_short_download(tmp_path, monkeypatch):
    lines = [f"Norge,{state},1,d\xe9j\xe0" for state in (1, 2, 3, 4, 0, 9)]
    (tmp_path / "stroke").mkdir()
    text = "\n".join(["COUNTRY,OCCODE,AGE,DSIDEX", *lines])
    (tmp_path / "stroke" / stroke.FILE.name).write_text(text, encoding="latin-1")
    data = {"kind": "stroke", "path": tmp_path, "min_rows": 4}
    assert open_reader(data).read("Norge").labels.tolist() == ["poor", "poor", "good", "good"]
    dead = open_reader(data | {"outcome": "dead"}).read("Norge").labels
    assert dead.tolist() == ["dead", "alive", "alive", "alive"]
    monkeypatch.setenv("FEDMDMN_CACHE", str(tmp_path))
    with pytest.raises(UserError, match="19,435 rows and 112 columns"):
        open_reader(data).site_names()
