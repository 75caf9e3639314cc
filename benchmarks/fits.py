"""The data sets of the accuracy benchmarks, their targets, and many fits on one reading of each."""

import os
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pandas as pd
from common import RUNS

from fedmdmn.clients.row_cache import RowCache
from fedmdmn.engines.local import LocalTransport
from fedmdmn.engines.simulation import one_thread
from fedmdmn.methods import method_class
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.channel import Channel
from fedmdmn.server.federation import Federation

DATA = Path(os.environ.get("FEDMDMN_DATA", "data"))
RESNET = {"model.pretrained": "microsoft/resnet-50"}


@dataclass(frozen=True)
class DataSet:
    scenario: object
    tuning: list[str]
    """Targets whose scores have had a say in some default."""
    aside: list[str]
    """Targets that have had none."""
    score: str = "accuracy"
    overrides: dict = field(default_factory=dict)


def subjects(*numbers):
    return [f"subject{number:02}" for number in numbers]


def males(*numbers):
    return [f"male{number}" for number in numbers]


def table(path, site, label, **keys):
    return {
        "data": {"kind": "table", "path": str(DATA / path), "site": site, "label": label} | keys
    }


def reviews(short=None):
    """Five shops' raw texts. Those of the site `short` are cut to their first 20 words."""
    path = DATA / "reviews/reviews.csv"
    if short:
        rows = pd.read_csv(path)
        cut = rows.text.str.split().str[:20].str.join(" ")
        RUNS.mkdir(parents=True, exist_ok=True)
        path = RUNS.resolve() / f"reviews-short-{short}.csv"
        rows.assign(text=cut.where(rows.site == short, rows.text)).to_csv(path, index=False)
    return table(path, "site", "label", kind="text", text="text")


PAPER_DIGITS = {
    "data": {"kind": "digits", "domains": ["mnist", "mnist-m", "usps"], "rows": 20_000},
    "rounds": 300,
    "train": {
        "augment": False,
        "weighting": "equal",
        "weight_decay": 0.005,
        "precision": "bfloat16",
    },
}
"""The MDMN paper's digit sets, less SVHN. Every method gets this network and schedule."""

SETS = {
    "paper-digits": DataSet(PAPER_DIGITS, ["mnist-m", "usps"], ["mnist"]),
    "digits": DataSet("digits", ["blended"], []),
    "digits-real": DataSet("digits-real", ["mnist-m", "usps"], ["mnist"]),
    "mnist-m": DataSet("mnist-m", ["mnist-m"], []),
    "emg": DataSet(
        "emg",
        ["female0", "female1", *males(0, 1, 2, 3, 7, 11, 12, 13, 14)],
        males(4, 5, 6, 8, 9, 10, 15),
    ),
    "eeg": DataSet(
        "eeg",
        subjects(*range(15), 24, 31, 35),
        subjects(*(number for number in range(15, 35) if number not in (24, 31))),
    ),
    "amazon": DataSet("amazon", ["books"], ["dvd", "electronics", "kitchen"]),
    "reviews": DataSet(
        reviews, ["music", "books", "kitchen_housewares"], ["electronics", "toys_games"]
    ),
    "reviews-short": DataSet(partial(reviews, "music"), ["music"], []),
    "rotated": DataSet("rotated", [], ["deg0", "deg75"]),
    "pacs": DataSet("pacs", ["sketch", "cartoon"], ["art_painting", "photo"], overrides=RESNET),
    "heart": DataSet("heart", ["cleveland", "hungary", "switzerland", "va"], [], "auc"),
    "hospitals": DataSet("hospitals", ["h01", "h02", "h03"], []),
    "stroke": DataSet("stroke", ["SWED"], ["ARGE", "NETH", "SPAI"], "auc"),
    "gusto": DataSet(table("gusto/gusto.csv", "regl", "day30"), [], ["1", "9"], "auc"),
    "spoken_digits": DataSet(
        {"data": {"kind": "arrays", "path": str(DATA / "spoken_digits")}},
        ["george", "jackson", "lucas"],
        ["nicolas", "theo", "yweweler"],
    ),
    "landmine": DataSet(
        table("landmine/landmine.csv", "field", "mine"),
        [f"f{number:02}" for number in range(1, 30, 2)],
        [f"f{number:02}" for number in range(2, 30, 2)],
        "auc",
    ),
    "parkinsons": DataSet("parkinsons", [], [str(number) for number in range(1, 43)], "mae"),
}


def resolved(name):
    data = SETS[name]
    scenario = data.scenario() if callable(data.scenario) else data.scenario
    return resolve(scenario, data.overrides | {"targets": [*data.tuning, *data.aside][:1]})


@contextmanager
def federation(found):
    """The sites of a resolved scenario, in this process."""
    transport = LocalTransport([{"site": site} for site in found.sites], RowCache())
    with one_thread():
        yield Federation(Channel(transport, found.scenario.engine.timeout), found.scenario)


def fitted(sites, method, **keys):
    return sites.fit(method, allow=method_class(method).needs, **keys)
