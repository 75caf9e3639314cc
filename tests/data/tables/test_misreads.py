"""Value labels, dates, durations, units and censoring flags are read as they are meant."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from patients import Loaded, assert_same, patients

from fedmdmn.data.tables.files import read_sheet
from fedmdmn.data.tables.header import Wanted
from fedmdmn.data.tables.parser import Parser
from fedmdmn.data.tables.sheet import Places, sheet_from, strings
from fedmdmn.errors import UserError


def column(*cells):
    rows = np.arange(len(cells)) + 2
    sheet = sheet_from({0: "v"}, {0: strings(pa.array(cells))}, Places("v.csv", rows, rows))
    return Parser(sheet, None).column("v")


def days(date):
    return (pd.Timestamp(date) - pd.Timestamp(0)) / pd.Timedelta(days=1)


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        ("2020-01-05", "05jan2020|5-JAN-2020|05/Jan/2020|5th January 2020|2020-Jan-05|20200105"),
        ("2020-01-05", "Sunday, January 5, 2020|Sun, 05 Jan 2020|Jan. 5th, 2020|2020JAN05"),
        ("2020-01-05 18:00", "05JAN2020:18:00:00|05jan2020 18:00:00.000|5 Jan 2020, 6:00 PM"),
        ("2020-01-05 18:00", "2020-01-05T19:00+01:00|2020-01-05 18:00:00 UTC|20200105T180000"),
        ("2020-07-01", "2020-07|2020/7|07/2020|Jul 2020|JUL2020|July-2020|2020m7|2020 Jul"),
        ("2020-07-01", "2020q3|2020-Q3|Q3 2020|2020h2|2020w27"),
    ],
)
def test_a_date_is_read_by_its_family(meant, spellings):
    for spelling in spellings.split("|"):
        got = column(spelling, "")
        assert (got.kind, got.values[0]) == ("date", days(meant)), spelling


@pytest.mark.parametrize(
    "cells",
    [
        ["2010-11", "2011-12", "2012-13"],
        ["1a", "1b", "2d", "3a"],
        ["<1 year", "2 years", "6 months", "never"],
        ["1 - mild", "2 - moderate", "3 or more"],
        ["0", "1+", "2+", "3+"],
        ["5 mg", "10 mg", "None"],
        [f"{n}/80" for n in range(100, 140)],
        [f"{n}A" for n in range(40)],
        ["1st", "2nd", "3rd"],
        ["1 tablet", "2 puffs", "1 drop"],
    ],
)
def test_classes_that_begin_with_a_number_stay_categories(cells):
    assert column(*cells * 5).kind == "category"


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["84 y", "61y", "7 years", "6 mo", "70 yrs old"], [84, 61, 7, 0.5, 70], "years"),
        (["36 days", "36 days", "1 day", "2 weeks"], [36, 36, 1, 14], "days"),
        (["36 days 12:00:00", "1 day, 6:00:00", "-1 days +18:00:00"], [36.5, 1.25, -0.25], "days"),
        (["P36DT12H0M0S", "P2D"], [36.5, 2], "days"),
        (["2y 6m", "3 years", "1 year 3 mons", "4 y", "5 y"], [2.5, 3, 1.25, 4, 5], "years"),
        (["90+", *map(str, range(70, 90))], [90, *range(70, 90)], None),
        (["70,5 kg", "70,5 kg", "500 g"], [70.5, 70.5, 0.5], "kg"),
        (["5.2 mmol/L", "4mmol/l"], [5.2, 4], "mmol/l"),
        (["120 mmHg", "90 mm Hg", "100"], [120, 90, 100], "mmhg"),
        (["37.5 \u00b0C", "39\u00b0C"], [37.5, 39], "\u00b0c"),
        (["250 x10^9/L", "1,200.5 x10^9/L"], [250, 1200.5], "x10^9/l"),
        ([f"{n} Jahre" for n in range(20)], list(range(20)), "jahr"),
        (["<1 mg/L", *(f"{n} mg/L" for n in range(2, 20))], list(range(1, 20)), "mg/l"),
    ],
)
def test_a_number_with_a_unit_is_that_number(cells, values, unit):
    got = column(*cells)
    assert (got.values.tolist(), got.style.unit) == (pytest.approx(values), unit)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*(f"{n} mg/dL" for n in range(150, 190)), "5.2 mmol/L"], "is not a number in mg/dl"),
        ([*map(str, range(30, 90)), *(f"{n} mo" for n in range(1, 14))], '"1 mo" in column "v"'),
        (["1.5", "(2.5)", "3.5-"], r'"\(2.5\)" in column "v" is not a number'),
    ],
)
def test_a_number_that_could_be_misread_is_refused(cells, message):
    with pytest.raises(UserError, match=message):
        column(*cells)


def test_months_among_childrens_plain_ages_are_refused(load):
    ages = [f"{n % 23 + 1} mo" if n % 4 == 0 else n % 16 + 2 for n in range(90)]
    with pytest.raises(UserError, match='"1 mo" in column "age" is not a number'):
        load(patients().assign(age=ages))


SECONDS = (days("2020-07-01") - days("1960-01-01")) * 86_400


@pytest.mark.parametrize(
    ("suffix", "displays", "stored"),
    [
        ("dta", "%tc %tcDDmonCCYY_HH:MM %-tC", SECONDS * 1000),
        ("dta", "%td %tdNN/DD/CCYY %dD_m_Y", SECONDS / 86_400),
        ("dta", "%tm %tmMon_CCYY", 726),
        ("dta", "%tq", 242),
        ("xpt", "DTDATE9. DATETIME22.3 E8601DZ MDYAMPM", SECONDS),
        ("xpt", "DATE9. YYMMDDN8. MONYY7. WORDDATE YEAR4.", SECONDS / 86_400),
        ("sav", "DATE11 MOYR8 QYR8 YMDHMS20", (days("2020-07-01") + 141_428) * 86_400),
    ],
)
def test_a_stored_date_is_read_by_the_family_of_its_format(tmp_path, suffix, displays, stored):
    write = {"dta": "write_dta", "xpt": "write_xport", "sav": "write_sav"}[suffix]
    formats = {f"v{i}": display for i, display in enumerate(displays.split())}
    frame = pd.DataFrame({name: [float(stored), np.nan] for name in formats}).assign(n=1.0)
    getattr(pyreadstat, write)(frame, tmp_path / f"d.{suffix}", variable_format=formats)
    parser = Parser(read_sheet(tmp_path / f"d.{suffix}", Wanted()), None)
    for name, display in formats.items():
        got = parser.column(name)
        assert (got.kind, got.values[0], got.present()[1]) == ("date", days("2020-07-01"), False), (
            display
        )


def test_a_stored_duration_may_pass_a_day(tmp_path):
    frame = pd.DataFrame({"stay": [30 * 3600.0]})
    pyreadstat.write_sav(frame, tmp_path / "d.sav", variable_format={"stay": "DTIME11"})
    assert Parser(read_sheet(tmp_path / "d.sav", Wanted()), None).column("stay").values == [30]


def sites(tmp_path, frame, **writers):
    """A file a site: CSV as it stands, or what the site's own function writes."""
    (folder := tmp_path / "sites").mkdir()
    for site, part in frame.groupby("hospital"):
        writers.get(site, csv())(part.drop(columns="hospital"), folder / site)
    return folder


def csv(**spelt):
    def write(part, path):
        part.assign(**{c: part[c].map(way) for c, way in spelt.items()}).to_csv(
            path.with_suffix(".csv"), index=False
        )

    return write


def spss(labels, **coded):
    def write(part, path):
        part = part.assign(**{name: part[name].map(codes) for name, codes in coded.items()})
        pyreadstat.write_sav(part, path.with_suffix(".sav"), variable_value_labels=labels)

    return write


CODES = {"female": 1, "male": 2}


@pytest.mark.parametrize(
    "zurich",
    [
        spss({"sex": {1: "weiblich", 2: "maennlich"}}, sex=CODES),
        spss({"sex": {2: "Male"}}, sex=CODES),
        spss({}, sex=CODES),
        spss({"sex": {1: "male", 2: "female"}}, sex={"female": 2, "male": 1}),
        spss({"sex": {1: "M", 2: "F"}}, sex={"female": 2, "male": 1}),
        csv(sex=CODES),
        csv(),
    ],
)
def test_all_sites_share_one_code_book(load, tmp_path, zurich):
    frame = patients().assign(sex=lambda f: np.where(f.age % 2, "female", "male"))
    usual = spss({"sex": {1: "female", 2: "male"}}, sex=CODES)
    assert_same(Loaded(sites(tmp_path, frame, basel=usual, bern=usual, zurich=zurich)), load(frame))


@pytest.mark.parametrize("labelled", [(1, 3, 5), (1, 5)])
def test_a_partly_labelled_scale_is_read_alike_where_a_code_is_absent(load, tmp_path, labelled):
    frame = patients(300).assign(pain=lambda f: 1 + f.age % 5)
    frame.loc[frame.hospital == "zurich", "pain"] = [1, 5] * 50
    write = spss({"pain": {code: f"level {code}" for code in labelled}})
    got = Loaded(sites(tmp_path, frame, basel=write, bern=write, zurich=write))
    row = {site: frame.pain[frame.hospital == site].tolist().index(5) for site in got.x}
    inputs = [i.column == "pain" for i in got.reader.explain(got.inputs, None)]
    assert sum(inputs) == 5
    assert all((got.x[s][row[s], inputs] == got.x["bern"][row["bern"], inputs]).all() for s in row)


def test_a_long_scale_is_a_number_even_where_only_its_labelled_ends_occur(load, tmp_path):
    frame = patients(300).assign(pain=lambda f: f.age % 21)
    frame.loc[frame.hospital == "zurich", "pain"] = [0, 20] * 50
    write = spss({"pain": {0: "no pain", 20: "worst"}})
    assert_same(Loaded(sites(tmp_path, frame, basel=write, bern=write, zurich=write)), load(frame))


def test_codes_that_share_a_label_stay_apart_and_a_rare_label_stays_home(tmp_path):
    frame = patients().assign(cause=[7, *[10, 19, 29, 29] * 22, 10])
    labels = {"cause": {7: "secret", 10: "cardiac", 19: "other", 29: "Other"}}
    pyreadstat.write_dta(frame, tmp_path / "p.dta", variable_value_labels=labels)
    got = Loaded(tmp_path / "p.dta")
    plan = got.inputs.preprocessing["columns"]["cause"]
    assert plan["categories"] == ["cardiac", "other (19)", "other (29)"]
    assert "secret" not in json.dumps([summary.sums for summary in got.summaries.values()])
    declared = Loaded(tmp_path / "p.dta", missing={"cause": "other"}).inputs.preprocessing
    assert declared["columns"]["cause"]["categories"] == ["cardiac"]


@pytest.mark.parametrize(
    "spelt",
    [{"yes": "Y", "no": "N"}, {"yes": True, "no": False}, {"yes": "t", "no": "f"}],
)
def test_yes_and_no_are_one_pair_however_a_site_spells_them(load, spelt):
    frame = patients(300)
    frame.loc[frame.age < 30, "smoker"] = "unsure"
    own = frame.smoker.mask(frame.hospital == "zurich", frame.smoker.replace(spelt))
    assert_same(load(frame.assign(smoker=own)), load(frame))


def test_a_site_may_lose_leading_zeros_but_two_codes_of_one_site_stay_two(load, tmp_path):
    frame = patients().assign(ward=lambda f: np.where(f.age % 2, "007", "010"))
    got = Loaded(sites(tmp_path, frame, zurich=csv(ward=int)), categories="ward")
    assert_same(got, load(frame, categories="ward"))
    both = load(frame.replace("007", "10"), categories="ward").inputs.preprocessing["columns"]
    assert both["ward"]["categories"] == ["010", "10"]


def test_sites_in_other_units_of_time_are_read_in_one(load, tmp_path):
    frame, years = patients(), csv(age=lambda age: f"{age} y")
    months = csv(age=lambda age: f"{12 * age} months")
    assert_same(Loaded(sites(tmp_path, frame, basel=years, bern=years, zurich=months)), load(frame))


def cohort():
    frame = patients().drop(columns="outcome")
    return frame.assign(days=frame.age * 3, died=(frame.age % 3 > 0).astype(int))


def follow_up(path, label="died", **keys):
    got = Loaded(path, task="survival", time="days", label=label, **keys)
    return got.rows["bern"].labels.tolist()


EXPECTED = cohort()[["days", "died"]][::3].to_numpy().tolist()


def test_a_duration_is_a_follow_up_in_days_from_csv_and_from_parquet(tmp_path):
    frame = cohort().assign(days=lambda f: pd.to_timedelta(f.days, unit="D"))
    frame.to_csv(tmp_path / "p.csv", index=False)
    frame.to_parquet(tmp_path / "p.parquet")
    assert follow_up(tmp_path / "p.csv") == follow_up(tmp_path / "p.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("name", "labels", "event"),
    [
        ("died", {1: "Censored", 2: "Dead"}, [2]),
        ("died", {1: "Censored", 2: "Dead"}, ["dead"]),
        ("died", {1: "Alive", 2: "Dead"}, []),
        ("censor", {1: "Censored", 0: "Not censored"}, []),
        ("died", {1: "no", 0: "yes"}, [0]),
    ],
)
def test_the_event_is_found_by_its_code_or_its_label(tmp_path, name, labels, event):
    frame = cohort()
    frame[name] = np.array(list(labels))[frame.pop("died")]
    pyreadstat.write_dta(frame, tmp_path / "p.dta", variable_value_labels={name: labels})
    got = Loaded(tmp_path / "p.dta", task="survival", time="days", label=name, event=event)
    assert got.rows["bern"].labels.tolist() == EXPECTED and "censoring-flag" not in got.messages


def test_a_one_that_is_labelled_as_no_event_must_be_explained(tmp_path):
    labels = {"died": {0: "Dead", 1: "Alive at last visit", 9: "Unknown"}}
    pyreadstat.write_dta(cohort(), tmp_path / "p.dta", variable_value_labels=labels)
    with pytest.raises(UserError, match='"died" may mark the rows with no event'):
        follow_up(tmp_path / "p.dta")


def test_cdiscs_censoring_flag_is_zero_for_the_event(tmp_path):
    frame = cohort()
    frame["CNSR"] = (1 - frame.pop("died")) * (1 + frame.age % 2)
    frame.to_csv(tmp_path / "p.csv", index=False)
    assert follow_up(tmp_path / "p.csv", "CNSR") == EXPECTED


@pytest.mark.parametrize("name", ["cens", "is_censored", "OS_CNSR", "alive", "EventFree"])
def test_a_flag_that_may_mark_censoring_must_be_explained(tmp_path, name):
    cohort().rename(columns={"died": name}).to_csv(tmp_path / "p.csv", index=False)
    got = Loaded(tmp_path / "p.csv", task="survival", time="days", label=name)
    assert "event: [0]" in got.messages["censoring-flag"]
    assert follow_up(tmp_path / "p.csv", name, event=1) == EXPECTED
