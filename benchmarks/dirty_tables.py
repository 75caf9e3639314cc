"""Plant each kind of dirt in real tables, and see that it is mended or stops the command.

    python benchmarks/dirty_tables.py [heart] [stroke] [gusto]

Each table is read from a CSV file, and `linear` is fitted. A fault passes if the command stops and
names the right column or site, or if the target's score is within a point of the clean one: a
point of AUC and of mean risk, or one per cent of the mean error. Where the dirt hides values, the
clean table has the same cells empty. The data folders must be under $FEDMDMN_DATA.
"""

import re
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from common import save
from fits import DATA, federation
from sklearn.metrics import roc_auc_score

import fedmdmn
from fedmdmn.checks import Stopped
from fedmdmn.data.sets import heart, stroke
from fedmdmn.runs.resolve import resolve


def heart_table():
    names = ["age", "sex", "cp", "sbp", "chol", "fbs", "ecg", "thalach", "exang", "oldpeak"]
    parts = []
    for site, remote in heart.FILES.items():
        part = pd.read_csv(DATA / remote.folder / remote.name, header=None, na_values="?")
        parts.append(part.iloc[:, :10].set_axis(names, axis=1).assign(site=site, y=part[13] > 0))
    return pd.concat(parts, ignore_index=True).replace({"chol": {0: np.nan}, "sbp": {0: np.nan}})


def stroke_table():
    frame = pd.read_csv(DATA / "stroke" / stroke.FILE.name, encoding="latin-1", low_memory=False)
    frame = frame[frame.OCCODE.between(1, 4)]
    frame = frame[frame.groupby("COUNTRY").AGE.transform("size") >= 100].reset_index(drop=True)
    return frame[list(stroke.BASELINE)].assign(site=frame.COUNTRY, y=frame.OCCODE <= 2)


def gusto_table():
    frame = pd.read_csv(DATA / "gusto" / "gusto.csv")
    return frame.drop(columns=["regl", "day30"]).assign(
        site="r" + frame.regl.astype(str), y=frame.day30 > 0
    )


@dataclass(frozen=True)
class Table:
    load: object
    target: str
    source: str
    """The source that is spoilt."""
    age: str
    measure: str
    """A measurement, which is also the label where a quantity is needed."""


TABLES = {
    "heart": Table(heart_table, "hungary", "va", "age", "thalach"),
    "stroke": Table(stroke_table, "POLA", "SWIT", "AGE", "RSBP"),
    "gusto": Table(gusto_table, "r1", "r9", "age", "sysbp"),
}
REGRESSION = {"data.task": "regression"}


class Bench:
    def __init__(self, name, folder):
        self.name, self.folder, self.table = name, folder, TABLES[name]
        frame = self.table.load()
        self.frame = frame.assign(y=np.where(frame.y, "ill", "well"))
        self.amounts = frame.drop(columns="y").rename(columns={self.table.measure: "y"})
        self.amounts = self.amounts.dropna(subset="y").astype({"y": float})
        self.random = np.random.default_rng(0)

    def saved(self, frame):
        frame.to_csv(path := self.folder / "table.csv", index=False)
        return path

    def scenario(self, frame):
        data = {"kind": "table", "path": str(self.saved(frame)), "site": "site", "label": "y"}
        return {"data": data, "targets": [self.table.target], "method": "linear"}

    def fit(self, frame, keys=None):
        """The target's scores in points, and the sources' own."""
        with federation(resolve(self.scenario(frame), keys)) as sites:
            sites.enrol().refuse_stops()
            scores = sites.fit().score([self.table.target])[self.table.target]
        if "mae" in scores:
            return {"mae": 100 * np.log(scores["mae"])}
        rate = (frame.y[frame.site == self.table.target] == "well").mean()
        return {"auc": 100 * scores["auc"], "risk": 100 * rate / scores["observed_expected"]}

    def judge(self, fault, culprit, attempt, clean):
        try:
            dirty = attempt()
        except Stopped as error:
            entries = re.findall(r"accept:? \[?\"?([\w-]+:[\w.-]+)", str(error))
            named = bool(re.search(rf"\b{culprit}\b", str(error)))
            entry = {"passed": named, "stopped": list(dict.fromkeys(entries))}
        else:
            off = {key: round(float(dirty[key] - value), 2) for key, value in clean().items()}
            entry = {"passed": all(abs(value) <= 1 for value in off.values()), "off": off}
        print(f"{self.name}: {fault}", entry, flush=True)
        save("dirty_tables", f"{self.name}: {fault}", entry)

    def in_a_run(self):
        frame, amounts, table = self.frame, self.amounts, self.table
        target, source = frame.site == table.target, frame.site == table.source
        ill, u, age = frame.y == "ill", self.random.random(len(frame)), frame[table.age]
        one = amounts.index == amounts.index[amounts.site == table.source][0]
        days = pd.to_timedelta((365 * (u + 4 * target)).round(), unit="D")
        measure, z = frame[table.measure], (age - age.mean()) / age.std()
        clean, clean_amounts = self.fit(frame), self.fit(amounts, REGRESSION)

        def plant(fault, culprit, column, values, emptied=None):
            self.judge(
                fault,
                culprit,
                lambda: self.fit(frame.assign(**{column: values})),
                lambda: clean if emptied is None else self.fit(emptied),
            )

        plant(
            "a cause of illness at the sources", "cause", "cause", np.where(ill & ~target, "a", "")
        )
        plant("a copy of the label, 3% wrong", "copy", "copy", (ill ^ (u < 0.03)).astype(int))
        for code, where, rows in ((999, "target", target), (-1, "sources", ~target)):
            hidden = rows & (self.random.random(len(frame)) < 0.15)
            emptied = frame.assign(**{table.age: age.mask(hidden)})
            plant(
                f"{code} for age at the {where}",
                table.age,
                table.age,
                age.mask(hidden, code),
                emptied,
            )
        for factor, where, rows in (
            (1 / 38.67, "target", target),
            (2.2, "target", target),
            (10, "source", source),
        ):
            values = measure.mask(rows, measure * factor)
            plant(
                f"a column times {factor:.2g} at the {where}", table.measure, table.measure, values
            )
        for word, rows in (("unknown", ~target & (u < 0.05)), ("il", source & ill & (u < 0.1))):
            plant(
                f"{word} among the labels",
                table.source,
                "y",
                frame.y.mask(rows, word),
                frame[~rows],
            )
        plant("a source of one class", table.source, "y", frame.y.mask(source, "well"))
        swapped = frame.y.mask(source, np.where(ill, "well", "ill"))
        plant("a source's labels swapped", table.source, "y", swapped)
        plant(
            "a target four years later", "admitted", "admitted", pd.Timestamp("2015-01-01") + days
        )
        plant("a long tail", table.age, table.age, np.exp(2 * z).round(5))
        for fault, culprit, y in (
            ("a label of 9999", "y", amounts.y.mask(one, 9999)),
            ("a source's label times 24", table.source, amounts.y.mask(source, 24 * amounts.y)),
        ):
            self.judge(
                fault,
                culprit,
                lambda y=y: self.fit(amounts.assign(y=y), REGRESSION),
                lambda: clean_amounts,
            )

        visits = (
            frame.sample(frac=1, random_state=0)
            .groupby("site")
            .head(250)
            .assign(patient_id=lambda f: "P" + f.index.astype(str))
        )
        visits = visits.loc[visits.index.repeat(3)]
        self.judge(
            "repeat visits with no group",
            "patient_id",
            lambda: self.fit(visits),
            lambda: self.fit(visits, {"data.group": "patient_id"}),
        )
        parted = frame.assign(site=frame.site.where(target, frame.site + "_" + frame.y))
        normed = {"method": "fedavg", "model.batch_norm": True}
        self.judge(
            "batch norm at one-class sites",
            "batch",
            lambda: self.fit(parted, normed),
            lambda: clean,
        )

    def trained(self, frame, keys=None):
        out = self.folder / f"run-{len(keys or ())}"
        settings = {"overrides": keys, "engine": "local", "report": False}
        fedmdmn.run(self.scenario(frame) | {"forecast": False}, out, **settings)
        return out, frame[frame.site == self.table.target].drop(columns="site")

    def in_new_rows(self):
        (run, new), table = self.trained(self.frame), self.table
        age, measure, first = new[table.age], new[table.measure], new.index[0]

        def risks(rows, ending="", bad=()):
            """The `bad` rows must be blank, and are not scored."""
            with (path := self.saved(rows)).open("a") as file:
                file.write(ending)
            risk = fedmdmn.predict(run, path).p_ill.astype(float)
            fine = ~new.index.isin(bad)
            unsaid = risk[: len(new)][~fine].notna().sum() + risk[len(new) :].notna().sum()
            risk = risk[: len(new)][fine]
            auc = roc_auc_score(new.y[fine] == "ill", risk)
            return {
                "auc": 100 * auc,
                "risk": 100 * risk.mean(),
                "bad rows with a risk": 100 * unsaid,
            }

        for fault, column, values in (
            ("another unit", table.measure, measure / 38.67),
            ("a blank column", table.age, np.nan),
        ):
            rows = new.assign(**{column: values})
            self.judge(
                f"predict: {fault}", column, lambda rows=rows: risks(rows), lambda: risks(new)
            )
        spoilt = new.index[:2]
        impossible = new.assign(
            **{table.age: age.mask(age.index == first, 640).mask(age.index == spoilt[1], -5)}
        )
        note = "," * (len(new.columns) - 1) + "\nSource: the hospital's records\n"
        self.judge(
            "predict: impossible values",
            table.age,
            lambda: risks(impossible, bad=spoilt),
            lambda: risks(new, bad=spoilt) | {"bad rows with a risk": 0},
        )
        self.judge(
            "predict: a blank row and a footnote",
            "row",
            lambda: risks(new, note),
            lambda: risks(new),
        )

        def adapted(run, rows):
            out = Path(tempfile.mkdtemp(dir=self.folder)) / "adapted"
            fedmdmn.adapt(run, self.saved(rows), out, report=False)
            found = pd.read_csv(out / "predictions.csv")
            if "p_ill" in found:
                return {"risk": 100 * found.p_ill.mean()}
            return {"mae": 100 * np.log(np.abs(found.prediction.values - amounts.y.values).mean())}

        events = new.assign(y=new.y.where(new.y == "ill"))
        self.judge(
            "adapt: only the events labelled",
            "table",
            lambda: adapted(run, events),
            lambda: adapted(run, new),
        )
        other, amounts = self.trained(self.amounts, REGRESSION)
        few = amounts.y.where(np.arange(len(amounts)) < 40)
        self.judge(
            "adapt: a wild label",
            "y",
            lambda: adapted(other, amounts.assign(y=few.mask(few.index == few.index[0], 14_500))),
            lambda: adapted(other, amounts.assign(y=few.mask(few.index == few.index[0]))),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name in sys.argv[1:] or TABLES:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(name, Path(folder))
            bench.in_a_run()
            bench.in_new_rows()
