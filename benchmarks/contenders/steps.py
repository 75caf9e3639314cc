"""One source's local steps under mdmn and under fedavg, in turn, many times."""

import json
import time

import numpy as np
import torch
from stopwatch import prepared

from fedmdmn.memory import keep_freed_memory
from fedmdmn.methods.fedavg import FedAvg
from fedmdmn.methods.mdmn import Mdmn

torch.set_num_threads(1)
keep_freed_memory()
plan, sites = prepared()
site, count = sites[plan.sources[0]][0], len(plan.sites)
mdmn = Mdmn(plan, site.network)
handlers = {"fedavg": FedAvg(plan, site.network).steps.train, "mdmn": mdmn.steps.train}
inbox = {
    "model": site.network.flat.copy(),
    "critic": mdmn.critic.critic.initial(0),
    "share": torch.tensor(1.0),
    "row": 0.01 * torch.randn(count),
    "gap": torch.ones(count),
}
seconds, end = {name: [] for name in handlers}, time.process_time() + 3
while time.process_time() < end:
    for name, train in handlers.items():
        began = time.process_time()
        train(site, inbox)
        seconds[name].append((time.process_time() - began) / plan.scenario.train.local_steps)
print("RESULT", json.dumps({name: np.median(times) for name, times in seconds.items()}))
