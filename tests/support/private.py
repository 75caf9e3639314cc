"""Generated patients with a codebook, for runs under `privacy.epsilon`."""

import numpy as np
import pandas as pd

CODEBOOK = {
    "age": {"min": 0, "max": 110},
    "marker": {"min": 0, "max": 500},
    "ward": ["east", "north", "west"],
    "died": ["no", "yes"],
}


def patients(sizes, seed=0, usual_age=70):
    """Log odds of death rise by 0.1 a year, and by 1 on the west ward. `marker` says nothing."""
    rng, rows = np.random.default_rng(seed), sum(sizes.values())
    age, ward = rng.normal(usual_age, 10, rows).round(), rng.choice(CODEBOOK["ward"], rows)
    odds = 0.1 * (age - 75) + (ward == "west")
    return pd.DataFrame(
        {
            "site": np.repeat(list(sizes), list(sizes.values())),
            "age": age,
            "marker": rng.normal(40, 8, rows).round(1),
            "ward": ward,
            "died": np.where(odds + rng.logistic(size=rows) > 0, "yes", "no"),
        }
    )


def keys_for(frame, folder, epsilon=3, data=(), **more):
    """Save the rows, and return a scenario whose target is "t"."""
    folder.mkdir(parents=True, exist_ok=True)
    frame.to_csv(file := folder / "patients.csv", index=False)
    table = {"kind": "table", "path": str(file), "site": "site", "label": "died"}
    return {
        "data": table | {"codebook": CODEBOOK} | dict(data),
        "targets": ["t"],
        "device": "cpu",
        "privacy": {"epsilon": epsilon},
        **more,
    }
