"""What the contenders of speed.py share. Each is a script that takes a scenario as JSON."""

import hashlib
import json
import sys
import time
from functools import cached_property

import numpy as np
import torch

from fedmdmn.clients import site_data
from fedmdmn.data import open_reader
from fedmdmn.engines.local import LocalTransport
from fedmdmn.memory import keep_freed_memory
from fedmdmn.runs.resolve import resolve
from fedmdmn.server.channel import Channel
from fedmdmn.server.federation import Federation

RESOLVED, SETTING = resolve(json.loads(sys.argv[1])), sys.argv[2]
torch.set_num_threads(1)
keep_freed_memory()


class Stopwatch:
    """The median lap. The first two, in which caches fill, are left out."""

    def __init__(self, clock=time.perf_counter):
        self.clock, self.laps, self.last = clock, [], clock()

    def start(self):
        self.last = self.clock()

    def lap(self, *_):
        self.laps.append(self.clock() - self.last)
        self.start()

    @property
    def seconds(self):
        return float(np.median(self.laps[2:]))


def report(**found):
    print(f"\nRESULT {json.dumps(found)}", flush=True)  # whole, as two workers share the log


def begun(channel):
    federation = Federation(channel, RESOLVED.scenario)
    return federation.begin(federation.enrol())


def finished(fit, watch):
    [scores] = fit.score(fit.plan.targets).values()
    model = hashlib.sha256(fit.server.state["model"].numpy().tobytes()).hexdigest()[:12]
    return {"seconds": watch.seconds, "accuracy": scores["accuracy"], "model": model}


def timed_fit(channel):
    fit, watch = begun(channel), Stopwatch()
    fit.train(watch.lap)
    return finished(fit, watch)


class Local:
    """Our fit on the local engine, with the sites' logs on, and its rows for a rival's use."""

    def __init__(self):
        configs = [{"site": site, "folder": sys.argv[3]} for site in RESOLVED.sites]
        self.fit = begun(Channel(LocalTransport(configs), 3600))
        self.plan = self.fit.plan

    @cached_property
    def _sites(self):
        plan, reader, cpu = self.plan, open_reader(self.plan.scenario.data), torch.device("cpu")
        rows = ((site, site_data.read(reader, plan.scenario, site)) for site in plan.sites)
        return {s: site_data.prepare(reader, plan, s, own, cpu, False) for s, own in rows}

    def rows(self, name, scored=False):
        """A site's preprocessed training rows, or those that are scored, and their labels."""
        site, answers = self._sites[name]
        index = answers.scored if scored else site.training
        return site.features.take(index), torch.from_numpy(answers.y[index])

    def in_turn_with(self, rival):
        """A round of ours after each of `rival(after_round)`, both by the CPU's clock."""
        fit, ours, theirs = self.fit, Stopwatch(time.process_time), Stopwatch(time.process_time)

        def after_round():
            theirs.lap()
            with torch.random.fork_rng():
                ours.start()
                fit.step()
                ours.lap()
            theirs.start()

        with fit.held():
            fit.method.start(fit.server)
            accuracy = rival(after_round)
            other = {"seconds": theirs.seconds, "accuracy": accuracy}
            return {"ours": finished(fit, ours), "other": other}


def accuracy_of(network, x, y):
    with torch.no_grad():
        return float((network.eval()(x).argmax(dim=1) == y).float().mean())
