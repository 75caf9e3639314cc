import json

import numpy as np
import pandas as pd
import pytest
from clinics import clinics, keys_for, unlabelled
from eavesdropping import listen
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import fedmdmn
from fedmdmn import UserError
from fedmdmn.cli.commands import app
from fedmdmn.forecast.validation.validator import Validator

pytestmark = pytest.mark.usefixtures("brief_survey")
QUICK = {"engine": "local", "report": False}


def scenario(table, folder, **keys):
    return keys_for(table, folder / "rows.csv", **{"targets": [], "forecast": False} | keys)


def test_a_sites_scores_are_those_of_a_run_that_has_it_as_the_target(tmp_path):
    table = clinics("abct", levels={"t": 1.5})
    keys = scenario(table, tmp_path, targets=["t"])
    found = fedmdmn.validate(keys, tmp_path / "v", **QUICK)
    alone = fedmdmn.run(keys | {"targets": ["a"]}, tmp_path / "a", **QUICK)["targets"]["a"]
    assert list(found["sites"]) == list("abct") and found["sites"]["a"]["n"] == 150
    for name in ("auc", "brier", "calibration_slope", "observed_expected"):
        assert found["sites"]["a"][name] == pytest.approx(alone[name])
    assert found["sites"]["t"]["observed_expected"] > 1.3
    pooled = found["pooled"]["observed_expected"]
    low, high = pooled["prediction"]
    assert low < pooled["low"] < pooled["estimate"] < pooled["high"] < high and pooled["i2"] > 0.7
    saved = json.loads((tmp_path / "v" / "validation.json").read_bytes())
    assert saved | {"folder": found["folder"]} == found


def test_with_no_targets_the_command_fits_validates_and_reports(tmp_path):
    table = clinics("abc", rows=200)
    table = pd.concat(
        [table, table[:3].assign(site="tiny"), table[:12].assign(site="<b>", died="0")]
    )
    table["ward"] = np.where(np.arange(len(table)) % 2, "<i>", "west")
    keys = scenario(table, tmp_path, accept=["one-label:<b>"])
    del keys["targets"]
    keys["data"]["drop"], keys["validation"] = ["ward"], {"subgroups": ["ward", {"age": 60}]}
    (file := tmp_path / "s.yaml").write_text(json.dumps(keys))
    done = CliRunner().invoke(app, ["run", str(file), "--engine=local", f"--out={tmp_path}/r"])
    assert "95% prediction interval" in " ".join(done.output.split()), done.exception
    found = json.loads((tmp_path / "r" / "result.json").read_bytes())["validation"]
    assert found["sites"]["tiny"]["n"] is None and found["pooled"]["auc"]["sites"] == 3
    old = found["sites"]["a"]["subgroups"]["age"]["60 or more"]
    assert old["n"] == ((table.site == "a") & (table.age >= 60)).sum()
    assert found["subgroups"]["ward"]["<i>"]["pooled"]["auc"]["estimate"] > 0.7
    page = (tmp_path / "r" / "report.html").read_text()
    assert "<b>" not in page and "<i>" not in page and "predict “died”?" in page
    drawn = {path.stem for path in (tmp_path / "r" / "figures").iterdir()}
    assert drawn >= {"forest-auc", "validation-calibration", "decision-curve"}
    assert len(fedmdmn.predict(tmp_path / "r", table[:4])) == 4


def test_a_stopped_validation_resumes_without_fitting_a_finished_site_again(tmp_path, monkeypatch):
    keys, made, without = scenario(clinics("abc"), tmp_path), [], Validator._without
    whole = fedmdmn.validate(keys, tmp_path / "whole", **QUICK)

    def stopping(self, site):
        if site == "c":
            self.federation.channel.lockstep.wait_until(lambda: self._done == 2)
            raise KeyboardInterrupt
        return without(self, site)

    monkeypatch.setattr(Validator, "_without", stopping)
    with pytest.raises(KeyboardInterrupt):
        fedmdmn.validate(keys, tmp_path / "v", **QUICK)
    monkeypatch.setattr(
        Validator, "_without", lambda v, site: made.append(site) or without(v, site)
    )
    for _ in range(2):
        found = fedmdmn.validate(keys, tmp_path / "v", resume=True, **QUICK)
        assert made == ["c"] and found | {"folder": ""} == whole | {"folder": ""}


def test_a_published_equation_is_scored_as_it_is_written(tmp_path):
    table = clinics("a", rows=300).assign(sex=["F", "M"] * 150)
    equation = {"intercept": -6, "coefficients": {"Age": 0.1, "sex": {"M": 0.5}}}
    keys = scenario(table, tmp_path, method="equation", options={"equation": equation})
    found = fedmdmn.validate(keys, tmp_path / "v", engine="local")["sites"]["a"]
    risk, y = expit(-6 + 0.1 * table.age + 0.5 * (table.sex == "M")), table.died == "1"
    assert found["auc"] == pytest.approx(roc_auc_score(y, risk), abs=1e-3)
    assert found["observed_expected"] == pytest.approx(y.mean() / risk.mean())
    assert fedmdmn.predict(tmp_path / "v", table).p_1.to_numpy() == pytest.approx(risk, abs=1e-5)
    equation["coefficients"]["sex"] = {"male": 0.5}
    with pytest.raises(UserError, match='"sex" has no category "male"'):
        fedmdmn.validate(keys, tmp_path / "w", **QUICK)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"targets": ["t"], "exclude": ["b", "c"]}, "another is left to learn from"),
        ({"targets": ["t"], "validation": {"subgroups": "agge"}}, 'Did you mean "age"'),
        ({"targets": ["t"], "privacy": {"epsilon": 3}, "validation": {}}, "spend privacy.epsilon"),
    ],
)
def test_what_cannot_be_validated_is_refused(tmp_path, keys, cause):
    with pytest.raises(UserError, match=cause):
        fedmdmn.validate(
            scenario(unlabelled(clinics("abct")), tmp_path, **keys), tmp_path / "v", **QUICK
        )


def test_a_fault_in_the_data_stops_it(tmp_path):
    table = clinics("abct")
    table.loc[table.site == "b", "weight"] *= 1000
    with pytest.raises(UserError, match="other-units:weight"):
        fedmdmn.validate(scenario(table, tmp_path), tmp_path / "v", **QUICK)


@pytest.mark.parametrize("sites", ["abcd", "abcdef"])
def test_under_masks_a_site_is_scored_by_a_model_of_the_sites_outside_its_lot(
    tmp_path, monkeypatch, sites
):
    """Four sites are too few for two lots, so each is then left out alone."""
    table = clinics(sites, rows=80)
    table.loc[::7, "weight"] = np.nan
    keys, heard = scenario(table, tmp_path), listen(monkeypatch)
    found = fedmdmn.validate(keys | {"privacy": {"masks": True}}, tmp_path / "v", **QUICK)
    totals = [each for each in heard if "hessian" in each.reply]
    assert not any(each.reply["hessian"].is_floating_point() for each in totals)
    sources = min((each.call.sites for each in totals if "a" not in each.call.sites), key=len)
    assert len(sources) == 3 and found["pooled"]["auc"]["sites"] == len(sites)
    plain = keys | {"targets": ["a"], "exclude": sorted({*sites} - {*sources, "a"})}
    alone = fedmdmn.run(plain, tmp_path / "a", **QUICK)["targets"]["a"]
    assert found["sites"]["a"]["brier"] == pytest.approx(alone["brier"], abs=1e-4)
