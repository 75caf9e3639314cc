import io
import json
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
import torch
from federations import change, crash_after, run, saved, scenario, write_sites
from rich.console import Console
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import fedmdmn
from fedmdmn.cli import commands
from fedmdmn.cli.tables import show_figures
from fedmdmn.scenario.files import bundled


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = scenario(write_sites(tmp_path / "sites"))
    saved(keys, tmp_path / "s.yaml")
    return keys


@pytest.fixture
def command(keys, monkeypatch, capsys):
    """Run the command beside s.yaml, and return its exit code, output and errors."""
    monkeypatch.setattr("fedmdmn.api.write_report", lambda folder: None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)

    def call(words):
        monkeypatch.setattr(sys, "argv", ["fedmdmn", *words.split()])
        with pytest.raises(SystemExit) as stop:
            commands.main()
        return stop.value.code, *capsys.readouterr()

    return call


def content(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_run_shows_scores_on_stdout_and_progress_on_stderr(command):
    code, out, err = command("run s.yaml --engine local --set rounds=2")
    result = json.loads(Path("runs/s/result.json").read_text())
    assert code == 0 and f"{result['targets']['t']['accuracy']:.3f}" in out
    assert "2/2 rounds" in err and "rounds" not in out
    assert (result["format"], result["rounds"], result["sites"]) == (1, 2, ["a", "b", "t"])
    assert sorted(content("runs/s")) == [
        *(".fedmdmn", ".fedmdmn-lock", "basis.json", "checkpoint.safetensors", "metrics.jsonl"),
        *("model.safetensors", "predictions.csv", "result.json", "scenario.yaml", "sent.jsonl"),
    ]


def test_a_finished_run_is_never_overwritten_and_its_scenario_repeats_it(command):
    assert command("run s.yaml --engine local")[0] == 0
    before, again = content("runs/s"), "run s.yaml --engine local --out runs/s"
    assert "a finished run is here" in command(again)[2]
    assert "other settings (seed)" in command(f"{again} --resume --set seed=1")[2]
    assert command(f"{again} --resume")[0] == 0
    assert command("run s.yaml --engine local --set seed=1")[0] == 0
    assert content("runs/s") == before != content("runs/s-2")
    assert command("run runs/s/scenario.yaml --engine local --out copy")[0] == 0
    assert content("copy")["model.safetensors"] == before["model.safetensors"]


def test_an_unfinished_run_needs_resume_which_finds_its_folder(command, keys):
    crash_after(2, keys, Path("runs/s"))
    assert "Add --resume" in command("run s.yaml --engine local --out runs/s")[2]
    assert command("run s.yaml --engine local --resume")[0] == 0
    assert [path.parent.name for path in Path("runs").glob("*/result.json")] == ["s"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run digit", 'Did you mean "digits"?'),
        ("run s.yaml --set round=3", 's.yaml: unknown key "round". Did you mean "rounds"?'),
        ("run s.yaml --set rounds", "write key=value"),
        ("run s.yaml --set data.kind=json:loads", '"json:loads" is no reader'),
        ("run s.yaml --set data.path=~no-such-user", "~no-such-user: not a folder"),
        ("run s.yaml --engine spark", "Engines: ray, local."),
        ("run s.yaml --out sites", "not empty, and holds no run"),
        ("run s.yaml --out s.yaml", "this is a file"),
        ("run s.yaml --out s.yaml/run", "Choose another --out"),
        ("predict sites sites", "no finished run is here"),
        ("init nothing", "no bundled scenario"),
    ],
)
def test_a_mistake_exits_2_with_one_line_and_writes_nothing(command, words, message):
    code, out, err = command(words)
    assert (code, out, err.count("\n")) == (2, "", 1) and message in err
    assert sorted(path.name for path in Path().iterdir()) == ["s.yaml", "sites"]


def test_bad_data_exits_2_before_training_and_leaves_no_run(command):
    change("sites/b.npz", x=lambda x: x[:, :2])
    code, _, err = command("run s.yaml --engine local --out run")
    assert code == 2 and "b.npz" in err and not Path("run").exists()


def test_a_failed_run_exits_1(command):
    code, _, err = command("run s.yaml --engine local --set method=faulty:Raises")
    assert code == 1 and 'site "b", round 2' in err and "Traceback" not in err


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_exits_2(command):
    code, _, err = command("run s.yaml --set device=cuda")
    assert code == 2 and "there is no GPU" in err


def test_version(command):
    assert command("--version")[:2] == (0, f"fedmdmn {version('fedmdmn')}\n")


def test_output_to_a_file_is_utf_8_whatever_the_code_page(command, monkeypatch):
    Path("sites/a.npz").rename("sites/Łódź.npz")
    monkeypatch.setattr(sys, "stdout", file := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert command("check s.yaml")[0] == 0
    file.flush()
    assert "Łódź".encode() in file.buffer.getvalue()


def test_check_describes_sites_but_not_a_targets_classes(command):
    sites = fedmdmn.check("s.yaml")["sites"]
    assert (sites["a"]["rows"], sites["a"]["classes"]) == (40, {"0": 20, "1": 20})
    assert (sites["t"]["role"], sites["t"]["classes"]) == ("target", None)
    code, out, _ = command("check s.yaml")
    assert code == 0 and "0: 20, 1: 20" in out and not Path("runs").exists()


def test_predict_needs_only_the_run_and_overwrites_nothing(command, keys):
    run(keys, "run")
    Path("sites").rename("moved")
    code, out, _ = command("predict run moved/t.npz")
    assert code == 0
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), pd.read_csv("run/predictions.csv"))
    assert command("predict run moved/t.npz --out new.csv")[0] == 0
    assert command("predict run moved/a.npz --out new.csv")[0] == 2
    assert Path("new.csv").read_text() == out


def test_predict_refuses_a_newer_or_damaged_model(command, keys):
    run(keys, "run")
    model = Path("run/model.safetensors")
    with safe_open(model, "pt") as file:
        card = json.loads(file.metadata()["fedmdmn"]) | {"format": 99}
    save_file(load_file(model), "newer", {"fedmdmn": json.dumps(card)})
    Path("newer").replace(model)
    assert "written by a newer fedmdmn" in command("predict run sites")[2]
    model.write_bytes(model.read_bytes()[:100])
    assert "not a model that this fedmdmn can open" in command("predict run sites")[2]


def test_init_copies_a_bundled_scenario_once(command):
    assert command("init hospitals")[0] == 0
    assert Path("hospitals.yaml").read_bytes() == bundled()["hospitals"].read_bytes()
    Path("hospitals.yaml").write_text("edited")
    assert command("init hospitals")[0] == 2
    assert Path("hospitals.yaml").read_text() == "edited"


def test_help_describes_the_arguments_in_plain_text(command):
    code, out, _ = command("predict --help")
    assert code == 0 and out.count("A finished run's folder.  [required]") == 1


def test_a_table_too_wide_for_the_terminal_keeps_each_figure_whole(capsys, monkeypatch):
    monkeypatch.setattr("fedmdmn.cli.tables.out", Console(width=40))
    spans = [f"-0.00{n} to +0.00{n}" for n in range(4)]
    show_figures([["method", *"abcd"], ["mdmn", *spans]])
    rows = [line for line in capsys.readouterr().out.splitlines() if "mdmn" in line]
    assert [span for row in rows for span in spans if span in row] == spans
