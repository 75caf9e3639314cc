"""Models that a release stored go on predicting what they predicted then."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedmdmn

STORED = Path(__file__).parent / "stored" / "format1"
KINDS = ("table", "counts", "image", "signal")


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_run_predicts_the_recorded_values(kind):
    found = fedmdmn.predict(STORED / kind, next((STORED / kind).glob("t.*")))
    recorded = pd.read_csv(STORED / kind / "predictions.csv")
    found = found.drop(columns="novelty", errors="ignore")
    assert list(found.columns) == list(recorded.columns)
    assert recorded.iloc[:, -1].std() > 1e-3
    assert np.allclose(found.iloc[:, -1], recorded.iloc[:, -1], atol=1e-4)


def test_a_stored_run_is_still_reported(tmp_path):
    page = fedmdmn.report(shutil.copytree(STORED / "table", tmp_path / "run"))
    assert "mdmn" in page.read_text()
