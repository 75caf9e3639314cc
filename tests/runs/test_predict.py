import warnings

import numpy as np
import pandas as pd
import pytest
from federations import run, scenario
from typer.testing import CliRunner

import fedmdmn
from fedmdmn.cli.commands import app


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": [f"P{n}" for n in range(60)],
            "site": ["t", "a", "b"] * 20,
            "age": rng.normal(60, 10, 60),
            "sex": ["m", "f"] * 30,
            "y": rng.choice(["ill", "well"], 60),
        }
    )
    frame.to_csv(folder / "p.csv", index=False)
    data = {"kind": "table", "path": str(folder / "p.csv"), "site": "site", "label": "y"}
    run(scenario(data | {"scaling": "site"}, method="fedavg"), folder / "run")
    return folder / "run", frame


def test_predictions_keep_the_order_of_a_file_that_mixes_sites(trained):
    folder, frame = trained
    with warnings.catch_warnings(action="error", category=UserWarning):
        found = fedmdmn.predict(folder, folder.parent / "p.csv")
    assert found.id.tolist() == frame.id.tolist() and found.site.tolist() == frame.site.tolist()
    own = pd.read_csv(folder / "predictions.csv")
    assert found.p_ill[::3].tolist() == pytest.approx(own.p_ill.tolist())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sex": ["male", "f", "male"]}, 'row 2 (and 1 more): column "sex" holds a category'),
        ({"age": [60, 21_900, None]}, 'row 3: 21900 in column "age" is far outside'),
        ({"site": ["a", "new", "b"]}, "has no scaling for new."),
    ],
)
def test_rows_unlike_the_runs_get_a_warning(trained, tmp_path, change, message):
    folder, frame = trained
    frame.head(3).assign(**change).to_csv(tmp_path / "new.csv", index=False)
    done = CliRunner().invoke(app, ["predict", str(folder), str(tmp_path / "new.csv")])
    assert done.exit_code == 0 and done.stdout.count("\n") == 4
    assert message in done.stderr and done.stderr.count("Warning: ") == 1
