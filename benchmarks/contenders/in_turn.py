"""pfl's rounds and ours in turn, in one process on one thread, each timed by the CPU's clock.

So both meet the same load, and the same allocator. Neither scores or saves between rounds.
The setting is pfl's.
"""

import json
import time
from collections import defaultdict

import numpy as np
from apple_pfl import accuracy_after_training, plan
from stopwatch import begun

from fedmdmn.memory import keep_freed_memory


def lap(name):
    clock.append(time.process_time())
    seconds[name].append(clock[-1] - clock[-2])


def our_rounds():
    lap("pfl")
    for name, fit in ours.items():
        fit.step()
        lap(name)


keep_freed_memory()
ours = {"ours": begun()}
if plan.inputs.modality == "vector":
    ours["stacked"] = begun(**{"train.stacked": True})
seconds, clock, [target] = defaultdict(list), [time.process_time()], plan.targets
accuracy = {"pfl": accuracy_after_training(our_rounds)}
for name, fit in ours.items():
    scores = fit.score([target])
    accuracy[name] = scores[target]["accuracy"]
found = {
    name: {"round": round(np.median(laps[1:]), 4), "accuracy": round(accuracy[name], 4)}
    for name, laps in seconds.items()
}
print("\nRESULT", json.dumps(found))
