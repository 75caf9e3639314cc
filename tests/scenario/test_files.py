import re
from pathlib import Path

import pytest
from federations import write_sites

from fedmdmn import UserError
from fedmdmn.runs.resolve import resolve
from fedmdmn.scenario import Scenario, files, schema

DATA = "data: {kind: arrays, path: sites}\n"
CLEAN = DATA + "targets: [t]\n"


@pytest.fixture
def load(tmp_path):
    write_sites(tmp_path / "sites", dict.fromkeys(["007", "no", "t"], 4))

    def load(text, *pairs):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolve(tmp_path / "s.yaml", files.assignments(pairs)).scenario

    return load


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n{CLEAN}...\n",
        DATA + "targets: t",
        DATA + "targets: [' T ', t]",
        CLEAN + "train:\n  # batch_size: 8\nharm:\n",
    ],
)
def test_other_ways_to_write_it_give_the_same_scenario(load, text):
    assert load(text) == load(CLEAN)


def test_names_stay_text_paths_start_at_the_file_and_it_reads_back_the_same(load, tmp_path):
    found = load(DATA + "targets: [007]\nexclude: no\n", "train.learning_rate=1e-3")
    assert (found.targets, found.exclude) == (("007",), ("no",))
    assert (found.data["path"], found.train.learning_rate) == (str(tmp_path / "sites"), 0.001)
    assert load(files.to_yaml(found)) == found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a scenario"),
        ("a,b\n1,2\n", "not a scenario"),
        (b"\x89PNG\x00", "this is not text"),
        ("#" * 1_000_001, "over 1 MB"),
        ("a: " + "[" * 2000, "nested too deeply"),
        (DATA + "targets: [t\nseed: 1", "line 3: "),
        (CLEAN + "train:\n\tclip: 1", "Indent with spaces, not tabs"),
        ("data:\n  kind:\xa0arrays\n  path: sites", "non-breaking space"),
        (CLEAN + "targets: [no]", 'line 3: the key "targets" is given twice'),
        (CLEAN + "seed: &a 1\nrounds: *a", "aliases are not read"),
        (CLEAN + "model: {arguments: {day: 2024-13-45}}", "Put that value in quotes"),
        (CLEAN + "train: {batchsize: 8}", 'train: unknown key "batchsize". Did you mean "batch_'),
        (CLEAN + "rounds: 0", "rounds: Input should be greater than or equal to 1"),
        (CLEAN + "rounds: 2.5", "rounds: Input should be a valid integer"),
        (CLEAN + "train: {learning_rate: nan}", "train.learning_rate: Input should be a finite"),
        (CLEAN + "method: mdnm", 'Did you mean "mdmn"?'),
        (CLEAN + "method: no.such:Method", "cannot import"),
        (CLEAN + "method: mdmn-pooled", "add `allow: [pooled-rows]`"),
        (CLEAN + "embedding: true", "add `allow: [row-features]`"),
        (CLEAN + "options: {dann: {wieght: 1}}", 'options.dann: unknown key "wieght"'),
        (CLEAN + "exclude: [t]", 'exclude: "t" is a target'),
        (CLEAN + "exclude: [007, no]", "no source is left"),
        (DATA + "targets: [zurich]", 'targets: no site named "zurich". Sites: 007, no, t.'),
        ("data: {path: sites}\ntargets: t", "data.kind: this key is required"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_mistake_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(UserError, match=rf"s\.yaml: .*{re.escape(message)}"):
        load(text)


def test_one_permission_needs_no_brackets(load):
    assert load(CLEAN + "allow: pooled-rows").allow == ("pooled-rows",)


def test_sites_that_differ_only_in_case_are_refused(load, tmp_path):
    write_sites(tmp_path / "sites", {"T": 4})
    if len(list((tmp_path / "sites").iterdir())) == 3:
        pytest.skip("this file system ignores case")
    with pytest.raises(UserError, match="differ only in case"):
        load(CLEAN)


def test_the_reference_lists_every_key():
    page = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    blocks = (Scenario, schema.ModelSettings, schema.TrainSettings, schema.EngineSettings)
    keys = [key for block in (*blocks, schema.Harm) for key in block.model_fields]
    assert [key for key in keys if f"`{key}`" not in page] == []
