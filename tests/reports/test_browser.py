"""The page in headless Chromium, driven over its DevTools pipe, so that no port is opened."""

import json
import os
import shutil
import subprocess
from itertools import count

import numpy as np
import pandas as pd
import pytest

import fedmdmn

CHROMIUM = shutil.which("chromium")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"),
]

pytestmark = pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs chromium")


class Tab:
    def __init__(self, process):
        self.process, self.ids, self.events, self.session = process, count(1), [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)

    def receive(self):
        text = b"".join(iter(self.byte, b"\0"))
        self.events.append(json.loads(text))
        return self.events[-1]

    def byte(self):
        byte = self.process.stdout.read(1)
        assert byte, "Chromium ended"
        return byte

    def call(self, method, **params):
        message = {"id": next(self.ids), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != message["id"]:
            pass
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, url):
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, code):
        return self.call("Runtime.evaluate", expression=code, returnByValue=True)["result"]["value"]

    def showing(self, selector):
        return self.value(
            f"[...document.querySelectorAll('{selector}')]"
            ".filter(e => getComputedStyle(e).display != 'none').map(e => e.textContent)"
        )

    def press(self, key, code):
        for kind in ("rawKeyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)


@pytest.fixture
def tab(tmp_path):
    flags = [*FLAGS, f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()


def test_the_threshold_works_names_stay_text_and_nothing_is_fetched(tab, awkward, awkward_names):
    url = (awkward / "report.html").as_uri()
    tab.open(url)

    assert tab.value("document.title") == f"Does the model work at {awkward_names[0]}?"
    assert tab.value("document.querySelectorAll('script').length") == 1
    assert tab.value("document.querySelectorAll('img, b').length") == 0
    assert {awkward_names[1], awkward_names[3]} <= set(tab.showing("#graph .site text"))
    assert tab.showing("#graph .target title") == [awkward_names[0]]

    assert len(tab.showing("#graph .edge")) == 2
    tab.value("document.getElementById('threshold').focus() ?? 0")
    for key, code, edges in (("Home", 36, 6), ("ArrowRight", 39, 5), ("End", 35, 1)):
        tab.press(key, code)
        labels = tab.showing("#graph .weight")
        assert len(tab.showing("#graph .edge")) == len(labels) == edges
        assert tab.showing("#least") == [min(labels, key=float)]

    asked = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert [address for address in asked if not address.startswith("data:")] == [url]
    assert tab.seen("Log.entryAdded") == tab.seen("Runtime.exceptionThrown") == []


def enter(tab, values):
    """Fill in the calculator's fields by their labels, and give its answer."""
    return tab.value(
        f"""for (const [name, value] of {json.dumps(list(values.items()))}) {{
            const field = [...document.querySelectorAll('label')].find(e => e.textContent == name);
            field.control.value = value;
            field.control.dispatchEvent(new Event('input', {{bubbles: true}}));
        }}
        [document.querySelector('output').dataset.value, document.querySelector('output').value]"""
    )


@pytest.mark.usefixtures("brief_survey")
@pytest.mark.parametrize("task", ["classification", "survival"])
def test_the_calculator_agrees_with_predict_on_a_phone(tab, tmp_path_factory, awkward_names, task):
    rng, rows, folder = np.random.default_rng(0), 1500, tmp_path_factory.mktemp("run")
    name, words = f"</script>{awkward_names[0]}", [awkward_names[3], "__proto__", "none"]
    age, kind = rng.normal(60, 10, rows).round(), rng.integers(3, size=rows)
    marker = np.exp(rng.normal(age / 20, 1))
    hazard = np.exp(((age - 60) / 15) ** 2 + 0.5 * kind + 1.2 * np.log(marker) - 5)
    times = rng.exponential([np.full(rows, 2), 1 / hazard, np.exp((60 - age) / 20)])
    table = pd.DataFrame({"age": age, "marker": marker.round(3), name: np.array(words)[kind]})
    table = table.mask(rng.random(table.shape) < [0, 0.2, 0.2])
    data = {"site": "site", "label": "status", "task": task, "splines": ["age"]}
    outcome = {"status": (times.argmin(axis=0) == 1) * 1}
    if task == "survival":
        data |= {"time": "years", "competing": [2], "horizon": 1}
        outcome = {"status": times.argmin(axis=0), "years": times.min(axis=0)}
    whole = table.assign(site=np.resize([*"abt"], rows), **outcome)
    keys = {"data": data, "targets": ["t"], "method": "linear", "forecast": False}
    fedmdmn.run(keys, folder, data=whole, engine="local")
    sheet = json.loads((folder / "sheet.json").read_bytes())
    assert sheet["variables"][1]["knee"] and len(sheet["equations"][0]["gaps"]) == 2
    tab.call(
        "Emulation.setDeviceMetricsOverride",
        width=320,
        height=640,
        deviceScaleFactor=1,
        mobile=True,
    )
    tab.open((folder / "calculator.html").as_uri())
    risks = fedmdmn.predict(folder, table[:30])["risk" if task == "survival" else "p_1"]
    for values, risk in zip(
        table[:30].astype(object).fillna("").to_dict("records"), risks, strict=True
    ):
        assert float(enter(tab, values)[0]) == pytest.approx(risk, abs=1e-4)
    for age in ("-3", "400", "sixty"):
        value, said = enter(tab, {"age": age})
        assert value is None and "age must be a number from" in said
    assert tab.value("[document.documentElement.scrollWidth, document.images.length]") == [320, 0]
    assert len(tab.seen("Network.requestWillBeSent")) == 1 and not tab.seen(
        "Runtime.exceptionThrown"
    )
