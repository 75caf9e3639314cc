import numpy as np
import pytest
import rivals
import torch

import fedmdmn
from fedmdmn.training.concordance import backing
from fedmdmn.training.harm_check import Signs

pytestmark = pytest.mark.usefixtures("brief_survey")


def test_a_change_is_backed_if_it_mends_a_cluster_and_contradicted_if_it_cuts_one():
    cluster = torch.arange(100) % 2
    points = torch.randn(100, 5, generator=torch.Generator().manual_seed(0)) + 9 * cluster[:, None]
    cut = torch.where(torch.arange(100) < 20, 0, cluster)
    assert backing(points, cut, cluster) == pytest.approx(0.1)
    assert backing(points, cluster, cut) == pytest.approx(-0.1)
    assert backing(points, cluster, cluster) == backing(points, cluster, 1 - cluster) == 0


def test_each_sign_is_a_fault_alone_and_many_classes_need_a_less_firm_start():
    assert Signs(agreement=0.3, coherence=0.6, forced=0.04).fault(2) is None
    assert "by chance" in Signs(0.1, 0.6, 0).fault(2)
    assert "forced class shares" in Signs(0.3, 0.6, 0.06).fault(2)
    assert "no firm start" in Signs(0.3, 0.4, 0).fault(2)
    assert Signs(0.3, 0.4, 0).fault(10) is None


def test_shot_is_undone_at_a_lopsided_target_and_the_papers_form_is_marked(tmp_path):
    def site(seed, shares):
        rng = np.random.default_rng(seed)
        y = rng.choice(3, 240, p=shares)
        return rng.normal(size=(240, 12)) + 1.2 * np.eye(3).repeat(4, axis=1)[y], y

    data = rivals.write(tmp_path / "data", a=site(0, [1 / 3] * 3), t=site(1, [0.85, 0.1, 0.05]))
    keys = {"data": {"kind": "arrays", "path": str(data)}, "targets": ["t"], "rounds": 30}
    found = fedmdmn.compare(
        keys,
        tmp_path / "out",
        methods=["fedavg", "shot"],
        vary={"options.shot.fall_back": [True, False]},
        seeds=1,
        engine="local",
        report=False,
    )
    rows = {row["unguarded"]: row for row in found["methods"].values() if row["method"] == "shot"}
    plain = found["methods"]["fedavg"]["mean"]
    assert rows[False]["mean"] == pytest.approx(plain, abs=0.03)
    assert rows[True]["mean"] < plain - 0.15
    assert sum("unguarded" in note for note in found["notes"]) == 1
