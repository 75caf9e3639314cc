import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from federations import change
from second_release import STORED

import fedmdmn
from fedmdmn import UserError
from fedmdmn.cli.study import show
from fedmdmn.studies.fits import Fitter

SITES = {"t": 0, "bad": 0.2, "near": 0.5, "far": 4}
NOISE = {"site": "bad", "kind": "label-noise"}
HARM = [{"site": "bad", "kind": "swap-classes"}]
BRIEF = pytest.mark.usefixtures("brief_survey")


@pytest.fixture
def study(tmp_path):
    return lambda scenario, **keys: fedmdmn.study(
        scenario, tmp_path / "out", **{"engine": "local", "report": False, "seeds": 3} | keys
    )


@pytest.fixture
def additive(monkeypatch):
    """Stands in for training: each source adds a known amount to the score, as does each seed."""
    worth, distance = {"bad": -0.2, "near": 0.1, "far": 0.0}, {"bad": 2, "near": 1, "far": 3}
    runs, template = [], json.loads((STORED / "mdmn/result.json").read_bytes())

    def make(fitter, out, trial):
        resolved, scenario = trial.resolved, trial.resolved.scenario
        runs.append(scenario)
        sources = [site for site in resolved.sites if site not in scenario.targets]
        dose = {"bad": 0} | {harm.site: harm.strength for harm in scenario.harm}
        score = 0.5 + scenario.seed / 100 + sum(worth[s] * dose.get(s, 1) for s in sources)
        entry = {
            "n": 80,
            "auc": score,
            "mae": 1 - score,
            "brier": None,
            "trivial": {"auc": 0.5 + scenario.seed / 100},
            "bound": {"source_error": 0.1, "distance": 2},
        }
        result = template | {
            "run": trial.title,
            "task": scenario.data["task"],
            "targets": dict.fromkeys(scenario.targets, entry),
            "sources": {site: {"n": 80, "accuracy": 0.9, "mae": 0.1} for site in sources},
            "distances": dict.fromkeys(scenario.targets, distance),
            "matching_weights": dict.fromkeys(scenario.targets, dict.fromkeys(worth, 1 / 3)),
            "trained_weights": dict.fromkeys(scenario.targets, dict.fromkeys(worth, 1 / 3)),
            "jackknife": {t: {"auc": [0, 0], "mae": [0, 0]} for t in scenario.targets},
            "sites": resolved.sites,
            "warnings": [],
        }
        (out / trial.file).parent.mkdir(parents=True, exist_ok=True)
        (out / trial.file).write_text(json.dumps(result))

    monkeypatch.setattr(Fitter, "make", make)
    return SimpleNamespace(worth=worth, runs=runs)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_an_effect_is_what_the_source_adds_whichever_way_the_score_runs(
    federation, study, additive, task
):
    sources = study(federation(SITES, task=task, harm=[NOISE]))["targets"]["t"]["sources"]
    for site, word in {"bad": "harmful", "near": "helpful", "far": "unclear"}.items():
        assert sources[site]["effect"]["values"] == pytest.approx([additive.worth[site]] * 3)
        assert sources[site]["verdict"] == word


def test_the_options_recover_a_known_game(federation, study, additive, capsys):
    found = study(federation(SITES, harm=HARM), shapley=4, transfer=True, dose=True, nearest=True)
    target = found["targets"]["t"]
    for site, worth in additive.worth.items():
        assert target["sources"][site]["shapley"]["values"] == pytest.approx([worth] * 4)
        assert found["transfer"][site]["t"]["mean"] == pytest.approx(0.51 + worth)
        assert {*found["transfer"][site]} == {*SITES} - {site}
    assert [(step["added"], step["score"]["mean"]) for step in target["nearest"]] == [
        ("near", pytest.approx(0.61)),
        ("bad", pytest.approx(0.41)),
        ("far", pytest.approx(0.41)),
    ]
    doses = [point["score"]["mean"] for point in target["dose"][0]["points"]]
    assert doses == pytest.approx([0.61, 0.56, 0.51, 0.46, 0.41])
    show(found)
    assert "strength of swap-classes at bad" in capsys.readouterr().out
    with Path(found["folder"], "dose.csv").open() as file:
        assert [float(row["score"]) for row in csv.DictReader(file)] == doses

    count = len(additive.runs)
    study(federation(SITES, harm=HARM))
    assert len(additive.runs) == count
    assert not Path(found["folder"], "dose.csv").exists()


def test_a_guarded_scenario_is_measured_without_the_guard_unless_asked(federation, study, additive):
    scenario = federation(SITES, method="mdmn-plus")
    found = study(scenario, seeds=1)
    assert [run.method for run in additive.runs] == ["mdmn-plus", *["fedavg"] * 4]
    assert "would hide" in found["notes"][-1]
    assert study(scenario, method="mdmn-plus")["method"] == "mdmn-plus"


def test_leaving_a_source_out_keeps_the_schedule(federation, study, additive):
    study(federation(SITES, rounds=None), seeds=1)
    [(rounds, steps)] = {(run.train.fewest_rounds, run.train.local_steps) for run in additive.runs}
    assert rounds and steps


def test_a_dose_curve_needs_a_planted_harm(federation, study):
    with pytest.raises(UserError, match="no harm is planted"):
        study(federation(SITES), dose=True)


def test_swapped_labels_are_found_harmful_and_in_conflict(federation, study):
    train = {"learning_rate": 0.2, "validation": 0.3}
    sites = {"t": 0, "bad": 0, "near": 0, "far": 0}
    found = study(federation(sites, harm=HARM, rounds=5, train=train), score="auc", seeds=1)
    target = found["targets"]["t"]
    effects = {site: own["effect"]["mean"] for site, own in target["sources"].items()}
    assert effects["bad"] < 0 < min(effects["near"], effects["far"])
    assert target["agreement"]["label_conflict"]["auc_planted"] == 1
    assert ("bad", "label-conflict") in [(w["site"], w["kind"]) for w in found["warnings"]]


def test_an_unlabelled_target_gets_signals_alone(federation, study, made):
    found = study(federation(SITES, ["t"]), seeds=1, shapley=3, nearest=True, report=True)
    target = found["targets"]["t"]
    assert [run.method for run in made] == ["mdmn-plus"]
    assert {own["effect"] for own in target["sources"].values()} == {None}
    distance = {site: own["signals"]["distance"] for site, own in target["sources"].items()}
    assert max(distance, key=distance.get) == "far"
    assert "signals alone" in found["notes"][0]
    assert Path(found["folder"], "report.html").is_file()


def scores(found, target="t"):
    return found["targets"][target]["score"]["values"]


@BRIEF
def test_a_fit_on_the_shared_federation_scores_as_a_run_of_its_own(federation, study, tmp_path):
    scenario = federation(SITES, harm=HARM, train={"local_steps": 2})
    target = study(scenario, seeds=2)["targets"]["t"]

    def alone(name, **keys):
        keys = scenario | {"seed": 1} | keys
        return fedmdmn.run(keys, tmp_path / name, engine="local", report=False)["targets"]["t"]

    whole, without = alone("whole"), alone("without", exclude=["far"])
    assert target["score"]["values"][1] == whole["auc"]
    far = target["sources"]["far"]
    assert far["effect"]["values"][1] == whole["auc"] - without["auc"] != 0
    assert far["brier_effect"]["values"][1] == without["brier"] - whole["brier"]


@BRIEF
def test_a_planted_source_harms_beyond_chance_and_its_like_does_not(federation, study):
    scenario = federation({"t": 0, "bad": 0, "a": 0, "b": 0}, harm=HARM, rounds=8)
    found = study(scenario, seeds=4)
    sources = found["targets"]["t"]["sources"]
    assert found["family"] == 6
    assert [own["brier_verdict"] for own in sources.values()] == ["helpful", "helpful", "harmful"]


def test_every_target_in_turn_shares_fits_and_gives_the_matrices(federation, study, made):
    sites = {"a": 0, "b": 1, "c": 3, "d": 7}
    found = study(federation(sites, task="regression"), seeds=2, targets="all", report=True)
    # A seed takes a fit with every source for each target, one for each pair, and one a source.
    assert len(made) == 2 * (4 + 6 + 4)
    assert found["family"] == 12 and list(found["targets"]) == list(sites)
    out = Path(found["folder"])
    with (out / "transfer.csv").open() as file:
        lines = {(row["source"], row["target"]): row for row in csv.DictReader(file)}
    assert len(lines) == 12
    assert float(lines["a", "d"]["score"]) == found["transfer"]["a"]["d"]["mean"]
    assert float(lines["a", "d"]["distance"]) > float(lines["a", "b"]["distance"])
    assert found["correlations"]["transfer"]["spearman"] < 0
    assert {"effects-mae.svg", "transfer.svg"} <= {file.name for file in out.glob("figures/*")}
    assert "rank correlation with distance" in (out / "report.html").read_text()

    alone = study(federation(sites, task="regression"), seeds=2, targets=["a"])["targets"]["a"]
    for site, own in found["targets"]["a"]["sources"].items():
        assert own["effect"]["values"] == alone["sources"][site]["effect"]["values"]


@BRIEF
def test_dose_curves_are_drawn_for_each_method_as_the_fault_grows_and_spreads(federation, study):
    scenario = federation(SITES, harm=HARM, rounds=5)
    found = study(scenario, seeds=1, dose=True, score="brier")
    curves = found["targets"]["t"]["dose"][0]["curves"]
    for method in ("fedavg", "linear"):
        grown, spread = (
            [point["harm"]["mean"] for point in curves[dose][method]] for dose in curves
        )
        assert grown[0] == spread[0] == 0 < grown[2] < grown[4] == spread[1] < spread[2] < spread[3]
    with Path(found["folder"], "dose_curves.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 2 * (5 + 4)
    assert r"sources & fedavg & linear \\" in Path(found["folder"], "study.tex").read_text()


@BRIEF
def test_label_shift_multiplies_the_targets_odds_and_scores_each_method_on_the_same_rows(
    federation, study, tmp_path
):
    scenario = federation({"t": 0, "a": 0}, privacy={"min_count": 1})
    change(tmp_path / "sites/t.npz", y=lambda y: np.arange(80) % 2, x=np.zeros_like)
    change(tmp_path / "sites/a.npz", y=lambda y: (np.arange(80) % 4 == 0) * 1)
    found = study(scenario, seeds=1, label_shift=True, score="brier")
    points = found["targets"]["t"]["label_shift"]
    assert [point["rows"] for point in points] == [44, 53, 80, 53, 44]
    shares = [4 / 44, 13 / 53, 1 / 2, 40 / 53, 40 / 44]
    assert [point["event_share"] for point in points] == pytest.approx(shares)
    fedavg, linear = ([p["scores"]["brier"][m] for p in points] for m in ("fedavg", "linear"))
    assert fedavg[2]["score"]["values"] == scores(found)
    # The target's rows are all alike, so they get one risk, which the source taught to be low.
    risk = 0.5 - (linear[2]["score"]["mean"] - 0.25) ** 0.5
    expected = [share * (1 - risk) ** 2 + (1 - share) * risk**2 for share in shares]
    assert [own["score"]["mean"] for own in linear] == pytest.approx(expected, abs=1e-4)
    gain = fedavg[4]["score"]["mean"] - linear[4]["score"]["mean"]
    assert linear[4]["gain"]["mean"] == pytest.approx(gain)
    assert "| 1/9 | 44 | 0.09 |" in Path(found["folder"], "study.md").read_text()
    with Path(found["folder"], "label_shift.csv").open() as file:
        assert float(list(csv.DictReader(file))[-1]["score"]) == linear[4]["score"]["mean"]


@BRIEF
def test_an_interrupted_study_carries_on_and_mends_a_damaged_fit(
    federation, study, made, monkeypatch, tmp_path
):
    scenario, make = federation(SITES, task="regression"), Fitter.make

    def interrupted(*arguments):
        if len(made) == 5:
            raise KeyboardInterrupt
        make(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fitter, "make", interrupted)
        study(scenario, seeds=2)
    next(tmp_path.glob("out/fits/*.json")).write_text('{"targets": {')
    resumed = study(scenario, seeds=2)
    assert len(made) == 2 * 4 + 1
    whole = fedmdmn.study(scenario, tmp_path / "whole", seeds=2, engine="local", report=False)
    assert resumed["targets"] == whole["targets"]
    change(tmp_path / "sites/t.npz", y=np.flip)
    assert scores(study(scenario, seeds=2)) != scores(whole)


@BRIEF
def test_a_target_with_no_events_gets_no_auc_and_no_verdict_on_it(federation, study, tmp_path):
    scenario = federation({"t": 0, "a": 0, "b": 1})
    change(tmp_path / "sites/t.npz", y=np.zeros_like)
    found = study(scenario, seeds=2, report=True)
    assert (
        found["targets"]["t"]["score"] is found["targets"]["t"]["sources"]["a"]["verdict"] is None
    )
    assert "At t the score is not defined" in Path(found["folder"], "report.html").read_text()


@BRIEF
def test_a_source_with_no_events_trains_nothing_alone_and_fails_nothing(
    federation, study, made, tmp_path
):
    scenario = federation({"t": 0, "a": 0, "none": 1}, accept=["one-label:none"])
    change(tmp_path / "sites/none.npz", y=np.zeros_like)
    keys = {"seeds": 1, "shapley": 3, "transfer": True, "nearest": True}
    found = study(scenario, report=True, **keys)
    target = found["targets"]["t"]
    assert found["transfer"]["none"]["t"] is target["sources"]["a"]["effect"] is None
    assert found["transfer"]["a"]["t"] and "train no model" in found["notes"][-1]
    gains = np.array([own["shapley"]["values"] for own in target["sources"].values()])
    assert 0 in gains[1] and gains[:, 0].sum() == pytest.approx(target["score"]["mean"] - 0.5)
    count = len(made)
    assert study(scenario, **keys)["notes"] == found["notes"] and len(made) == count

    change(tmp_path / "sites/a.npz", y=np.zeros_like)
    with pytest.raises(UserError, match="Training needs two classes"):
        study(scenario, seeds=1)
