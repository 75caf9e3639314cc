"""The models hold what each release stored, and write it back as it was."""

import json

import pytest
from second_release import STORED

from fedmdmn.results.comparison import Comparison
from fedmdmn.results.run import AdaptedResult, FitScores, RunResult
from fedmdmn.results.study import Study

FORMS = {
    "**/result.json": RunResult,
    "**/comparison.json": Comparison,
    "**/study.json": Study,
    "**/fits/*.json": FitScores,
}


@pytest.mark.parametrize("pattern", FORMS)
def test_no_key_of_a_stored_file_is_lost_added_or_changed(pattern):
    files = list(STORED.parent.glob(pattern))
    assert files
    for file in files:
        stored = json.loads(file.read_bytes())
        form = AdaptedResult if "adapted" in stored else FORMS[pattern]
        written = form.model_validate(stored).plain()
        assert written == stored
        assert list(written)[:3] == list(stored)[:3]


def test_keys_that_a_plug_in_or_a_later_release_added_survive_and_are_no_scores():
    stored = json.loads((STORED / "regression/result.json").read_bytes()) | {"own": {"a": [1]}}
    stored["targets"]["t"]["later"] = {"low": 0}
    result = RunResult.model_validate(stored)
    assert result.plain() == stored
    assert list(result.targets["t"].scores) == ["mae", "rmse"]
