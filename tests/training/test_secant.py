"""With the gate on, the linear model takes one Hessian and its intervals a second."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from federations import run
from scipy.special import expit

from fedmdmn.training.secant import coarse

pytestmark = pytest.mark.usefixtures("brief_survey")
FORMULA = "died ~ a + b + c"


def fitted(tmp_path, sizes, **keys):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(sum(sizes), 3)) + rng.normal(size=(sum(sizes), 1))
    table = pd.DataFrame(x, columns=list("abc"))
    table["site"] = np.repeat([f"s{n}" for n in range(len(sizes))], sizes)
    table["died"] = (rng.random(len(x)) < expit(x @ [1, -0.5, 0.3] - 1)).astype(int)
    table.to_csv(tmp_path / "all.csv", index=False)
    data = {"kind": "table", "path": str(tmp_path / "all.csv"), "site": "site", "label": "died"}
    pooled = {"linear": {"ridge": 0, "site_intercepts": False}}
    keys |= {"targets": ["s0"], "method": "linear", "options": pooled, "train": {"validation": 0}}
    result = run({"data": data} | keys, tmp_path / "run")
    ours = pd.read_csv(tmp_path / "run/coefficients.csv").set_index("column").loc[list("abc")]
    return result, ours, smf.logit(FORMULA, table[table.site != "s0"]).fit(disp=0)


def test_it_is_the_pooled_fit_and_all_the_rehearsals_add_no_hessian_but_at_zero(tmp_path):
    result, ours, theirs = fitted(tmp_path, [100] * 4, forecast=True)
    assert np.allclose(ours.coefficient, theirs.params[1:], atol=1e-4)
    assert np.allclose(ours.low, theirs.conf_int()[0][1:], atol=1e-3)
    lines = map(json.loads, (tmp_path / "run/sent.jsonl").read_text().splitlines())
    fits = [e["fit"] for e in lines if e["site"] == "s1" and e["exchange"].endswith("hessian")]
    assert len(result["rehearsals"]) == 3 and len(fits) == len(set(fits)) + 1 > 2


def test_coarse_hessians_give_the_same_model_and_no_intervals(tmp_path, monkeypatch):
    monkeypatch.setattr("fedmdmn.training.likelihood.FEWEST_A_TERM", 1000)
    result, ours, theirs = fitted(tmp_path, [100] * 4)
    assert np.allclose(ours.coefficient, theirs.params[1:], atol=1e-3)
    assert ours.low.isna().all() and "no-intervals" in [w["kind"] for w in result["warnings"]]


def test_a_coarse_hessian_follows_from_each_input_s_mean_and_spread():
    def hessian(x):
        x = torch.cat([x, torch.ones(len(x), 1)], dim=1)
        return (x.T @ x)[None, :, None]

    x = torch.randn(6, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    shuffled = torch.stack([x[:, 0], x[:, 1].flip(0), x[:, 2].roll(1)], dim=1)
    assert not torch.allclose(hessian(x), hessian(shuffled))
    torch.testing.assert_close(coarse(hessian(x)), coarse(hessian(shuffled)))
