import csv
import json
from pathlib import Path

import numpy as np
import psutil
import pytest
from federations import change
from typer.testing import CliRunner

import fedmdmn
from fedmdmn import RunError, UserError
from fedmdmn.cli.commands import app
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.runs.run import Run
from fedmdmn.studies import markup
from fedmdmn.studies.grid import read_grid
from fedmdmn.studies.trials import Templates

pytestmark = pytest.mark.usefixtures("brief_survey")
TWO = {"a": 0, "b": 1}


@pytest.fixture
def compare(tmp_path):
    def call(scenario, out="out", **keys):
        keys = {"seeds": 1, "engine": "local", "report": False} | keys
        return fedmdmn.compare(scenario, tmp_path / out, **keys)

    return call


def result(found, method, target):
    folder = found["methods"][method]["targets"][target]["runs"][0]
    return json.loads(Path(found["folder"], folder, "result.json").read_bytes())


@pytest.mark.usefixtures("no_linear")
def test_a_compared_score_is_that_of_the_same_run_made_alone(federation, compare, tmp_path):
    scenario = federation(TWO, seed=4)
    alone = fedmdmn.run(scenario, tmp_path / "alone", engine="local", report=False)
    found = compare(scenario, score="auc")
    assert found["methods"]["fedavg"]["mean"] == alone["targets"]["a"]["auc"]
    up, down, both = (found["methods"]["fedavg"][f"bytes{way}"] for way in ("_up", "_down", ""))
    assert {"up": up, "down": down} == alone["traffic"] and both == up + down
    assert not Path(found["folder"], found["representative_run"], "report.html").exists()


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_method_that_loses_to_the_trivial_predictor_is_named(federation, compare, tmp_path, task):
    scenario = federation(TWO, task=task, rounds=10)
    assert "trivial" not in " ".join(compare(scenario)["notes"])
    arrays = dict(np.load(tmp_path / "sites/a.npz"))
    np.savez(tmp_path / "sites/a.npz", x=arrays["x"], y=1 - arrays["y"])
    found = compare(scenario)
    trivial = result(found, "fedavg", "a")["targets"]["a"]["trivial"][found["score"]]
    assert found["notes"][-2].startswith(
        f"On average fedavg ({found['methods']['fedavg']['mean']:.3f}) does no better than the "
        f"trivial predictor ({trivial:.3f})"
    )


@pytest.mark.usefixtures("no_linear")
def test_a_site_with_no_events_stays_out_of_the_means(federation, compare, tmp_path):
    scenario = federation({"a": 0, "b": 1, "c": 0})
    arrays = dict(np.load(tmp_path / "sites/c.npz"))
    np.savez(tmp_path / "sites/c.npz", x=arrays["x"], y=0 * arrays["y"])
    scenario |= {"accept": ["one-label:c"]}
    found = compare(scenario, targets="all", report=True)
    means = [entry["mean"] for entry in found["methods"]["fedavg"]["targets"].values()]
    assert (found["score"], means[2]) == ("auc", None)
    assert found["methods"]["fedavg"]["mean"] == pytest.approx(np.mean(means[:2]))
    assert "not defined" in Path(found["folder"], "report.html").read_text()
    assert "AUC at 2 targets" in Path(found["folder"], "comparison.md").read_text()
    assert compare(scenario, targets=["a", "c"])["paired_by"] == "seed"


@pytest.mark.usefixtures("no_linear")
def test_only_new_seeds_methods_and_targets_are_run(federation, compare, made):
    scenario = federation(TWO)
    first = compare(scenario)
    compare(scenario, seeds=2)
    compare(scenario, targets="all")
    compare(scenario, methods=["mdmn"], overrides={"options.mdmn.rho": 1, "allow": ["pooled-rows"]})
    same = {"engine.workers": 3, "embedding": True, "allow": ["row-features"]}
    assert compare(scenario, overrides=same) == first
    assert [(s.method, *s.targets, s.seed) for s in made] == [
        ("fedavg", "a", 0),
        ("fedavg", "a", 1),
        ("fedavg", "b", 0),
        ("mdmn", "a", 0),
    ]


@pytest.mark.usefixtures("no_linear")
def test_changed_rows_or_settings_are_run_again_and_a_rewritten_file_is_not(
    federation, compare, made, tmp_path
):
    compare(federation(TWO))
    scenario = federation(TWO)
    compare(scenario)
    assert len(made) == 1
    compare(scenario, overrides={"train.momentum": 0.5})
    assert len(made) == 2
    arrays = dict(np.load(tmp_path / "sites/b.npz"))
    for count, name in enumerate("xy", 3):
        arrays[name] = arrays[name][::-1]  # every sum is as it was
        np.savez(tmp_path / "sites/b.npz", **arrays)
        compare(scenario)
        assert len(made) == count


@pytest.mark.usefixtures("no_linear")
def test_an_interrupted_comparison_carries_on_to_the_same_scores(
    federation, compare, made, monkeypatch
):
    scenario, finish = federation(TWO), Run._finish

    def interrupted(run, *arguments):
        if run.job.scenario.seed == 1:
            raise KeyboardInterrupt
        return finish(run, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "_finish", interrupted)
        compare(scenario, seeds=2)
    resumed = compare(scenario, seeds=2)
    assert [s.seed for s in made] == [0, 1, 1]
    whole = compare(scenario, "whole", seeds=2)
    assert resumed["methods"]["fedavg"]["targets"] == whole["methods"]["fedavg"]["targets"]


@pytest.mark.usefixtures("no_linear")
def test_leaving_out_skips_unlabelled_sites_and_lifts_the_targets_harm(federation, compare, made):
    harm = [{"site": "b", "kind": "label-noise"}]
    found = compare(federation({"new": 0} | TWO, ["new"], harm=harm), targets="all")
    assert found["targets"] == ["a", "b"]
    assert [(s.exclude, len(s.harm)) for s in made] == [(("new",), 1), (("new",), 0)]
    assert "lack of labels: new." in found["notes"][0]
    assert "lifted" in found["notes"][1]


def test_with_the_oracle_every_method_is_scored_on_the_same_half(federation, compare):
    found = compare(federation(TWO), methods=["oracle"])
    scored = [result(found, method, "a")["targets"]["a"] for method in ("fedavg", "oracle")]
    assert [entry["scored"] for entry in scored] == [40, 40]
    assert scored[0]["trivial"] == scored[1]["trivial"]
    fedavg, oracle, linear = (entry["rank"] for entry in found["methods"].values())
    assert oracle is None and {fedavg, linear} == {1, 2}
    assert "train.holdout: 0.5" in found["notes"][0]


@pytest.mark.parametrize("rule", ["source-validation", "target-confidence", "rehearsal"])
@pytest.mark.usefixtures("no_linear")
def test_selection_ignores_the_targets_labels(federation, compare, made, tmp_path, rule):
    sites = TWO | {"c": 0} if rule == "rehearsal" else TWO
    scenario = federation(sites, train={"validation": 0.4}, rounds=4)
    keys = {"grid": {"train.learning_rate": [1e-9, 0.2]}, "select": rule}
    honest = compare(scenario, **keys)["methods"]["fedavg"]["targets"]["a"]
    x, y = np.load(tmp_path / "sites/a.npz").values()
    np.savez(tmp_path / "sites/a.npz", x=x, y=1 - y)
    misled = compare(scenario, **keys)["methods"]["fedavg"]["targets"]["a"]
    assert honest["chosen"] == misled["chosen"] == {"train.learning_rate": 0.2}
    assert honest["mean"] > 0.8 > 0.2 > misled["mean"]
    assert honest["oracle"] == {"mean": honest["mean"], "chosen": honest["chosen"]}
    assert misled["oracle"]["chosen"] == {"train.learning_rate": 1e-9}
    if rule == "rehearsal":
        posed = [s for s in made if s.targets != ("a",)]
        assert {s.targets for s in posed} == {("b",), ("c",)}
        assert all("a" in s.exclude for s in posed)
        peeked = compare(scenario, **keys | {"select": "oracle"})["methods"]["fedavg"]
        assert (peeked["mean"], peeked["rank"]) == (misled["oracle"]["mean"], None)


class Peeks(FedAvg):
    name = "peeks"
    sees_target_labels = True


@pytest.mark.parametrize("method", [f"{__name__}:Peeks", "blend"])
def test_whatever_is_given_a_targets_labels_is_marked_as_the_oracle_is(federation, compare, method):
    scenario = federation(TWO, options={"blend": {"target_labels": 3, "network": False}})
    found = compare(scenario, methods=[method], baseline="linear")
    own = found["methods"][method]
    assert "targets' labels" in own["reference"] and own["rank"] is None
    assert "target labels" in own["uses"]
    assert [result(found, m, "a")["targets"]["a"]["scored"] for m in found["methods"]] == [40, 40]


def test_a_named_baseline_takes_the_place_of_fedavg(federation, compare, made):
    vary = {"options.mdmn.rho": [0, 9]}
    found = compare(federation(TWO), methods=["mdmn"], vary=vary, baseline="mdmn (rho=9)")
    assert list(found["methods"]) == ["mdmn (rho=9)", "mdmn (rho=0)", "linear"]
    base, other, _ = found["methods"].values()
    assert other["difference"] == pytest.approx(other["mean"] - base["mean"])
    assert base["difference"] is None and {s.method for s in made} == {"mdmn"}


def test_linear_is_a_reference_where_the_others_lack_some_sources(federation, compare):
    scenario = federation(TWO, participation={"dropout": 0.5})
    linear = compare(scenario, methods=["linear"])["methods"]["linear"]
    assert "ignores participation" in linear["reference"] and linear["rank"] is None


def test_a_sites_warning_is_said_once_however_many_runs_there_are(
    federation, compare, tmp_path, caplog
):
    scenario = federation(TWO, rounds=1)
    change(tmp_path / "sites/b.npz", y=lambda y: np.r_[7, y[1:]])
    compare(scenario, seeds=2, baseline="linear", methods=["linear"])
    assert sum(line.startswith('At "b"') for line in caplog.messages) == 1


@pytest.mark.usefixtures("no_linear")
def test_a_methods_own_option_multiplies_only_its_runs(federation, compare, made):
    found = compare(federation(TWO), methods=["mdmn"], grid=read_grid(["options.mdmn.rho=0, 1"]))
    assert [s.options.get("mdmn", {}).get("rho") for s in made] == [None, 0, 1]
    assert found["methods"]["fedavg"]["targets"]["a"]["chosen"] == {}


def test_variants_of_a_method_are_rows_of_their_own(federation, compare, made):
    found = compare(federation(TWO), methods=["mdmn"], vary={"options.mdmn.rho": [0, 9]})
    assert list(found["methods"]) == ["fedavg", "mdmn (rho=0)", "mdmn (rho=9)", "linear"]
    assert [s.options.get("mdmn", {}).get("rho") for s in made] == [None, 0, 9]
    fedavg, unaligned, aligned, _ = (entry["brier"] for entry in found["methods"].values())
    assert fedavg == pytest.approx(unaligned) != aligned
    assert "mdmn (rho=9) & " in Path(found["folder"], "comparison.tex").read_text()


def test_two_classes_lead_with_auc_and_calibration_against_a_linear_row(federation, compare):
    found = compare(federation(TWO), seeds=2)
    fedmdmn.report(out := Path(found["folder"]), pdf=True)
    linear, run = found["methods"]["linear"], result(found, "linear", "a")["targets"]["a"]
    assert (found["score"], linear["targets"]["a"]["scores"][0]) == ("auc", run["auc"])
    assert linear["brier"] == pytest.approx(run["brier"], abs=0.01)
    assert found["methods"]["fedavg"]["against_linear"]["difference"] == -linear["difference"]
    assert "| Brier | slope | O/E |" in (out / "comparison.md").read_text()
    assert "a linear model." in (out / "report.html").read_text()
    assert (out / "figures/methods.pdf").read_bytes().startswith(b"%PDF")


def test_raw_signals_get_a_linear_row_too_unless_it_would_be_huge(compare, monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    data = {site: (rng.normal(size=(40, 2, 32)) + y[:, None, None], y) for site in "ab"}
    scenario = {"targets": ["a"], "method": "fedavg", "rounds": 1, "train": {"local_steps": 1}}
    assert compare(scenario, data=data)["methods"]["linear"]["mean"] > 0.9
    monkeypatch.setattr("fedmdmn.studies.trials.MOST_RAW_COEFFICIENTS", 100)
    found = compare(scenario, data=data)
    assert "linear" not in found["methods"] and "add it to --methods" in " ".join(found["notes"])


@pytest.mark.usefixtures("no_linear")
def test_auto_is_a_row_and_no_fit_makes_a_forecast(federation, compare):
    scenario = federation(TWO | {"c": 0}, forecast=True)
    found = compare(scenario, methods=["auto"], overrides={"options.auto.candidates": ["linear"]})
    assert found["methods"]["auto"]["chose"] == {"linear": 1}
    assert "auto chose linear in 1 of its 1 runs." in found["notes"]
    assert not any("forecast" in result(found, m, "a")["targets"]["a"] for m in found["methods"])


@pytest.mark.usefixtures("no_linear")
def test_regression_is_scored_by_mae(federation, compare):
    found = compare(federation(TWO, task="regression"))
    assert (found["score"], found["higher_is_better"]) == ("mae", False)
    assert found["methods"]["fedavg"]["mean"] == result(found, "fedavg", "a")["targets"]["a"]["mae"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["mdnm"]}, '--methods: "mdnm" is unknown'),
        ({"methods": ["mdmn-pooled"]}, "allow"),
        ({"seeds": 0}, "--seeds"),
        ({"seeds": 60_000, "targets": "all"}, "240,000 runs, over the limit"),
        ({"targets": ["z"]}, 'no site named "z"'),
        ({"targets": ["new"]}, "no labels"),
        ({"overrides": {"targets": ["new"]}}, "nothing to compare"),
        ({"score": "mae"}, "not a score that ranks these runs"),
        ({"select": "best"}, "Rules: source-validation"),
        ({"grid": {"seed": [1, 2]}}, "cannot be tuned"),
        ({"grid": {"data.label": ["y", "z"]}}, "cannot be tuned"),
        ({"grid": {"rounds": []}}, "list some values"),
        ({"grid": {"rounds": [1, -1]}}, "rounds: "),
        ({"grid": {"options.mdmn.rho": [1, 2]}}, "not compared"),
        ({"grid": {"rounds": [1, 2]}, "overrides": {"train.validation": 0}}, "needs rows"),
        ({"vary": {"options.mdmn.rho": [1, 2]}}, "--vary options.mdmn.rho: that method is not"),
        ({"vary": {"rounds": [1, 2]}, "grid": {"rounds": [3]}}, "under --grid too"),
        ({"grid": {"rounds": [1, 2]}, "select": "rehearsal"}, "needs two sources"),
        ({"baseline": "mdmn (rho=1)"}, "no row is called"),
        ({"methods": ["dann"], "setting": "generalisation"}, "dann learns from the target"),
        ({"target_labels": [-1]}, "whole numbers"),
        ({"engine": "dask"}, "--engine"),
        ({"out": "sites"}, "not empty"),
    ],
)
def test_a_mistake_is_refused_before_any_run(federation, compare, made, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        compare(federation(TWO | {"new": 0}, ["new"]), **keys)
    assert not made
    assert not (tmp_path / "out").exists()


def test_a_mistake_that_stops_every_run_is_the_users(federation, compare):
    harm = [{"site": "b", "kind": "swap-classes", "classes": [0, 7]}]
    with pytest.raises(UserError, match='no class named "7"'):
        compare(federation(TWO, harm=harm))


def test_site_names_stay_text_in_folders_and_tables(tmp_path, monkeypatch):
    names = ["=../x|_<b>", "Y, Z%"]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        rows = [[names[i % 2], i % 7 + 0.5, "pq"[i % 3 > 0]] for i in range(60)]
        csv.writer(file).writerows([["site", "v", "y"], *rows])
    data = {"kind": "table", "path": "t.csv", "site": "site", "label": "y"}
    (tmp_path / "s.yaml").write_text(
        json.dumps({"data": data, "targets": names[:1], "method": "mdmn", "rounds": 1})
    )
    monkeypatch.chdir(tmp_path)
    options = ["--methods", "fedavg", "--seeds", "1", "--engine", "local"]
    ran = CliRunner().invoke(
        app, ["compare", "s.yaml", *options, "--targets", '=../x|_<b>,"Y, Z%"']
    )
    out = tmp_path / "runs/s-compare"
    assert ran.exit_code == 0, ran.exception
    assert ran.stderr.startswith("4 runs: 0 done, 4 to go.")
    assert names[0] in ran.stdout
    assert sorted(p.name[:-17] for p in (out / "runs").iterdir()) == [
        "fedavg-x-b-seed0",
        "fedavg-y-z-seed0",
        "linear-x-b-seed0",
        "linear-y-z-seed0",
    ]
    assert "fedavg,'=../x|_<b>," in (out / "targets.csv").read_text()
    assert r"| =../x\|\_\<b\> |" in (out / "comparison.md").read_text()
    assert r"Y, Z\% &" in (out / "comparison.tex").read_text()
    assert (out / "report.html").is_file()


def test_latex_reads_no_command_in_a_name():
    assert markup.latex("[a]\\input{b}\n$") == r"{[}a{]}\textbackslash{}input\{b\} \$"


PLUG_IN = """
import os
from fedmdmn.methods.fedavg import FedAvg

class Fragile(FedAvg):
    name = "fragile"

    def start(self, server):
        if self.plan.scenario.seed == 0:
            os._exit(1)
        raise ZeroDivisionError("by design")
"""


def test_ray_gives_the_local_scores_survives_failed_runs_and_leaves_no_process(
    federation, compare, tmp_path, monkeypatch
):
    monkeypatch.undo()  # Ray's workers make the whole survey
    (tmp_path / "fragile_method.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    scenario, before = federation(TWO, engine={"workers": 1}), {*psutil.Process().children(True)}
    with pytest.raises(RunError, match="Failed runs: 2") as caught:
        compare(scenario, methods=["fragile_method:Fragile"], seeds=2, engine="ray")
    assert "target a, seed 0: its worker was lost" in str(caught.value)
    assert "target a, seed 1: ZeroDivisionError: by design" in str(caught.value)
    assert not psutil.wait_procs({*psutil.Process().children(True)} - before, timeout=30)[1]
    saved = json.loads((tmp_path / "out/comparison.json").read_bytes())["methods"]
    local = compare(scenario, "local", seeds=2)["methods"]
    assert saved["fedavg"]["targets"] == local["fedavg"]["targets"]
    assert saved["fragile_method:Fragile"]["mean"] is None


@pytest.mark.parametrize(("select", "every_row"), [("source-validation", False), ("oracle", True)])
def test_linear_holds_rows_back_only_if_they_choose(federation, compare, select, every_row):
    keys = {"methods": ["linear"], "baseline": "linear", "select": select}
    found = compare(federation(TWO), grid={"options.linear.ridge": [1, 2]}, **keys)
    [target] = found["methods"]["linear"]["targets"]
    assert result(found, "linear", target)["every_row"] == every_row


def test_which_sites_sit_out_follows_a_varied_min_count(federation):
    templates = Templates(federation(TWO), {})
    assert not templates.get("fedavg").inventory.sitting_out
    assert templates.get("fedavg", {"privacy.min_count": 10_000}).inventory.sitting_out
