import pandas as pd
import pytest
from federations import run
from private import CODEBOOK, keys_for, patients

import fedmdmn
from fedmdmn import UserError

SIZES = {"a": 150, "b": 150, "t": 50}


def test_levels_and_classes_are_the_codebooks_whatever_the_rows_hold(tmp_path, brief_survey):
    frame = patients(SIZES)
    frame.loc[:19, "ward"], frame.loc[20:39, "died"] = "attic", "perhaps"
    frame["stage"] = frame.index % 20
    codebook = CODEBOOK | {"ward": [*CODEBOOK["ward"], "south"], "stage": list(range(20))}
    keys = keys_for(frame, tmp_path, None, {"codebook": codebook}, method="linear", forecast=False)
    assert run(keys, tmp_path / "run")["classes"] == ["no", "yes"]
    found = pd.read_csv(tmp_path / "run/coefficients.csv", dtype=str).groupby("column").category
    assert found.get_group("ward").tolist() == ["north", "south", "west"]
    assert len(found.get_group("stage")) == 19
    pd.concat([frame[-1:].assign(age=age) for age in (140, 150)]).to_csv(
        new := tmp_path / "new.csv"
    )
    assert fedmdmn.predict(tmp_path / "run", new).p_yes.nunique() == 1


@pytest.mark.parametrize(
    ("codebook", "told"),
    [
        ({"age": {"min": 5, "max": 5}}, "data.codebook.age: min must be less than max"),
        ({"age": {"min": 5}}, "data.codebook.age.max: this key is required"),
        ({"age": 5}, 'give "age" a range'),
        ({"ward": []}, 'give "ward" a range'),
        ({"ward": ["east", "East"]}, '"East" is listed twice'),
        ({"agee": [1]}, 'data.codebook: no column named "agee". Did you mean "age"'),
        ({"ward": ["E", "N", "W"]}, 'most values of "ward" at a are not as the codebook'),
    ],
)
def test_a_mistake_is_named(tmp_path, codebook, told):
    with pytest.raises(UserError, match=told):
        fedmdmn.check(keys_for(patients(SIZES), tmp_path, None, {"codebook": codebook}))
