"""No command replaces or deletes a file that it did not write, or serves what is out of date."""

import errno
import json
import os
import shutil
from itertools import count

import numpy as np
import pytest
from federations import change, crash_after, run, scenario, write_sites
from filelock import FileLock
from first_release import STORED
from typer.testing import CliRunner

import fedmdmn
from fedmdmn import RunError, UserError
from fedmdmn.cli import app
from fedmdmn.folders import Folder
from fedmdmn.folders.folder import LOCK
from fedmdmn.runs.resolve import as_today
from fedmdmn.scenario import Scenario, files, validate

QUICK = {"seeds": 1, "engine": "local", "report": False}


@pytest.fixture
def keys(tmp_path):
    return scenario(write_sites(tmp_path / "sites"), method="fedavg", preset="few-exchanges")


def held(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def theirs(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"format": 1, "round": 1, "mine": true}\n')
    return {folder / name: (folder / name).read_bytes() for name in names}


@pytest.mark.parametrize(
    "names",
    [
        ["metrics.jsonl"],
        ["metrics.jsonl", "scenario.yaml", "checkpoint.safetensors", "model.safetensors"],
        ["result.json", "report.html", "metrics.jsonl"],
        ["comparison.json", "study.json", "effects.csv", ".study"],
    ],
)
def test_a_folder_that_only_has_our_names_is_left_as_it_is(tmp_path, keys, names):
    before = theirs(out := tmp_path / "out", *names)
    for command in (
        lambda: run(keys, out, resume=True),
        lambda: fedmdmn.compare(keys, out, **QUICK),
        lambda: fedmdmn.study(keys, out, **QUICK),
        lambda: fedmdmn.report(out),
    ):
        with pytest.raises(UserError):
            command()
        assert held(out) == before


def test_a_folder_that_was_emptied_by_hand_is_ours_no_longer(tmp_path, keys):
    run(keys, out := tmp_path / "out")
    for file in out.glob("[a-z]*"):
        file.unlink()
    mine = theirs(out, "metrics.jsonl")
    with pytest.raises(UserError, match="not empty, and holds no run"):
        run(keys, out, resume=True)
    assert held(out).items() >= mine.items()
    (out / "metrics.jsonl").unlink()
    run(keys, out)


def test_a_users_files_in_a_run_are_kept_and_one_in_the_way_is_named(tmp_path, keys):
    crash_after(2, keys, out := tmp_path / "out")
    mine = theirs(out, ".lock", "notes.txt", "figures/confusion-2.svg", "predictions.csv")
    with pytest.raises(UserError, match=r"predictions\.csv: fedmdmn did not write this"):
        run(keys, out, resume=True)
    assert held(out).items() >= mine.items()
    (out / "predictions.csv").unlink()
    del mine[out / "predictions.csv"]
    run(keys, out, resume=True)
    assert held(out).items() >= mine.items()


def test_a_second_study_drops_the_firsts_tables_and_keeps_the_users(tmp_path, keys):
    fedmdmn.study(keys, out := tmp_path / "out", transfer=True, **QUICK)
    assert (out / "transfer.csv").exists()
    mine = theirs(out, "dose.csv", "report.html")
    fedmdmn.study(keys, out, **QUICK)
    assert not (out / "transfer.csv").exists()
    mine |= theirs(out, "transfer.csv")
    fedmdmn.study(keys, out, **QUICK)
    assert held(out).items() >= mine.items()


def test_a_folder_of_the_first_release_is_known_file_by_file(tmp_path):
    out = shutil.copytree(STORED / "study", tmp_path / "study")
    theirs(out, "dose.csv")
    assert set(Folder(out, "study").names()) == {
        *("study.json", ".study", "effects.csv", "agreement.csv")
    }


def test_a_list_cannot_lead_out_of_its_folder(tmp_path):
    mine = theirs(tmp_path, "precious", "out/notes.txt")
    (tmp_path / "out/.fedmdmn").write_text(
        f"fedmdmn wrote these files of a run:\n+../precious\n+{tmp_path}\n+.\n+"
    )
    Folder(tmp_path / "out", "run").clear()
    assert held(tmp_path).items() >= mine.items()


@pytest.mark.parametrize(
    ("site", "edit"), [("a", {"x": lambda x: x[::-1]}), ("t", {"y": lambda y: 1 - y})]
)
def test_a_finished_run_is_not_shown_again_once_its_data_has_changed(tmp_path, keys, site, edit):
    result = run(keys, out := tmp_path / "out")
    assert run(keys, out, resume=True) == result
    change(tmp_path / f"sites/{site}.npz", **edit)
    with pytest.raises(UserError, match=r"the data.* changed"):
        run(keys, out, resume=True)


def test_nor_once_a_key_is_left_to_a_default_that_differs(tmp_path, keys):
    run(keys, out := tmp_path / "out")
    with pytest.raises(UserError, match="rounds"):
        run(keys | {"rounds": None}, out, resume=True)


def test_one_changed_pixel_among_many_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("fedmdmn.clients.checksums._SAMPLED_VALUES", 1)
    data = write_sites(tmp_path / "sites", {"a": 20, "t": 600}, "image")
    keys = scenario(data, method="fedavg", preset="few-exchanges", model={"encoder": "mlp"})
    crash_after(1, keys, tmp_path / "out")
    second = np.arange(600 * 768).reshape(600, 16, 16, 3) == 768
    change(tmp_path / "sites/t.npz", x=lambda x: x ^ second)
    with pytest.raises(UserError, match=r"the data.* changed"):
        run(keys, tmp_path / "out", resume=True)


def test_keys_added_since_a_run_was_stored_do_not_make_it_another_run():
    stored = validate(Scenario, files.read(STORED / "table/scenario.yaml"))
    assert "columns" not in stored.data and "columns" in as_today(stored).data


class Killed(BaseException):
    pass


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), Killed()])
def test_a_comparison_cut_short_at_any_write_leaves_no_part_of_a_file(
    tmp_path, keys, monkeypatch, fault
):
    fedmdmn.compare(keys, out := tmp_path / "out", **QUICK)
    whole = held(out)
    for room in count():
        writes = count()

        def fsync(handle, room=room, writes=writes):
            if next(writes) >= room:
                os.ftruncate(handle, 10)
                raise fault

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            if isinstance(fault, Killed):  # which leaves no time to tidy up
                unlink = os.unlink
                patch.setattr(os, "unlink", lambda p, u=unlink: "partial" in str(p) or u(p))
            try:
                fedmdmn.compare(keys, out, **QUICK)
                break
            except RunError as error:
                assert f"{out}/" in str(error) and "No space left" in str(error)
            except Killed:
                pass
        assert all(whole[f] == content for f, content in held(out).items() if f.name[0] != ".")
    assert room >= 5 and held(out).keys() == whole.keys()
    assert json.loads((out / "comparison.json").read_bytes())["methods"]


def test_a_lock_is_never_deleted_while_it_is_held(tmp_path, monkeypatch):
    unlink = os.unlink

    def as_on_windows(path):
        if os.fspath(path).endswith(LOCK):
            with FileLock(path, blocking=False):
                pass
        unlink(path)

    monkeypatch.setattr(os, "unlink", as_on_windows)
    with Folder(tmp_path / "unused", "run").held(), Folder(tmp_path / "used", "run").held() as used:
        used.write("result.json", "{}")
    assert [path.name for path in tmp_path.iterdir()] == ["used"]


def test_a_single_file_is_written_whole_or_not_at_all_and_never_over_another(tmp_path, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, "No space left on device")

    def predict():
        arguments = [STORED / "table", STORED / "table/t.csv", "--out", tmp_path / "p.csv"]
        CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)

    for command, name in ((predict, "p.csv"), (lambda: fedmdmn.init("eeg", tmp_path), "eeg.yaml")):
        with monkeypatch.context() as patch, pytest.raises(OSError, match=f"No space.*{name}"):
            patch.setattr(os, "fsync", full)
            command()
        assert not any(tmp_path.iterdir())
        (tmp_path / name).symlink_to("elsewhere")
        with pytest.raises(UserError, match="this file exists"):
            command()
        (tmp_path / name).unlink()
