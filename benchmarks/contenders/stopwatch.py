"""What the contenders of speed.py share. Each is a script that takes a scenario as JSON."""

import json
import sys
import time

import numpy as np
import torch

from fedmdmn.clients import site_data
from fedmdmn.data import open_reader
from fedmdmn.engines.local import LocalTransport
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.channel import Channel
from fedmdmn.server.federation import Federation

KEYS, SETTING = json.loads(sys.argv[1]), sys.argv[2]
TICKS = []


def tick(*_):
    """Call before the first round, and after each."""
    TICKS.append(time.time())


def report(accuracy, **more):
    """The first round, in which caches fill and code is compiled, counts as start-up."""
    rounds = np.diff(TICKS[1:])
    times = {"ready": TICKS[1], "round": np.median(rounds), "mean": rounds.mean()}
    print("\nRESULT", json.dumps({**times, "accuracy": accuracy, **more}), flush=True)


def federation(**overrides):
    """The scenario's sites, in this process."""
    resolved = resolve(KEYS, overrides)
    sites = LocalTransport([{"site": site} for site in resolved.sites])
    return Federation(Channel(sites, 3600), resolved.scenario)


def begun(**overrides):
    """A fit that is ready for its first round."""
    sites = federation(**overrides)
    fit = sites.begin(sites.enrol())
    with fit.held():
        fit.method.start(fit.server)
    return fit


def prepared():
    """The scenario's plan, and its sites with their rows, split and preprocessed."""
    plan = federation().enrol().plan
    scenario = plan.scenario
    reader, cpu = open_reader(scenario.data), torch.device("cpu")
    rows = ((site, site_data.read(reader, scenario, site)) for site in plan.sites)
    return plan, {s: site_data.prepare(reader, plan, s, own, cpu, False) for s, own in rows}


def tensors(site, answers, index):
    return site.features.take(index), torch.from_numpy(answers.y[index])


def accuracy_at(target, network):
    site, answers = target
    x, y = tensors(site, answers, answers.scored)
    with torch.no_grad():
        return float((network.eval()(x).argmax(dim=1) == y).float().mean())
