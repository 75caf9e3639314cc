"""What names patients is no input, however many rows each has. A measurement always is."""

import numpy as np
import pandas as pd
import pytest
from patients import Loaded

RNG = np.random.default_rng(0)
PEOPLE, SITES = 90, ["basel", "bern", "zurich"]
FIRST = ["Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo", "Jo"]
LAST = ["Abel", "Brun", "Cruz", "Diaz", "Egli", "Frei", "Graf", "Hess", "Imhof"]
NAMES = [f"{first} {last}" for first in FIRST for last in LAST]


def columns_used(tmp_path, name, values, person, apart, **keys):
    """`person` numbers each row's patient. With `apart`, each site has a file of its own."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "hospital": np.array(SITES)[person % 3],
            "age": rng.integers(20, 90, person.max() + 1)[person],
            "outcome": rng.choice(["ill", "well"], len(person)),
            name: values,
        }
    )
    for site, rows in frame.groupby("hospital") if apart else [("all", frame)]:
        rows.drop(columns=["hospital"] * apart).to_csv(tmp_path / f"{site}.csv", index=False)
    loaded = Loaded(tmp_path if apart else tmp_path / "all.csv", **keys)
    return set(loaded.inputs.preprocessing["columns"])


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("name", "own"),
    [
        ("who", NAMES),
        ("who", [name.lower().replace(" ", "") for name in NAMES]),
        ("contact", [f"{name.replace(' ', '.')}@example.org" for name in NAMES]),
        ("contact", [f"+41 44 {n:03} 12 34" for n in RNG.permutation(999)[:PEOPLE]]),
        ("contact", RNG.integers(10**9, 2 * 10**9, PEOPLE)),
        ("ref", [f"P{n:04}" for n in range(PEOPLE)]),
        ("PT", np.arange(PEOPLE) + 101),
    ],
)
def test_what_follows_a_patient_over_many_visits_is_no_input(tmp_path, name, own, apart):
    person = np.random.default_rng(2).permutation(np.repeat(np.arange(PEOPLE), 12))
    assert columns_used(tmp_path, name, np.array(own)[person], person, apart) == {"age"}


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PT", RNG.normal(80, 15, 600).round().astype(int)),
        ("PT", RNG.integers(40, 120, 600)),
        ("thr", RNG.normal(2.5e11, 5e10, 600).astype(int)),
        ("thr", RNG.integers(150, 450, 600) * 10**9),
        ("platelets", RNG.integers(15 * 10**10, 45 * 10**10, 600)),
        ("year", RNG.integers(1990, 2020, 600)),
        ("diagnosis", np.array(NAMES)[RNG.geometric(0.2, 600) % 30]),
        ("drug", [f"ATC{n:03}" for n in RNG.integers(0, 15, 600)]),
    ],
)
def test_a_measurement_or_a_code_is_an_input(tmp_path, name, values, apart):
    assert columns_used(tmp_path, name, values, np.arange(600), apart) == {"age", name.lower()}
