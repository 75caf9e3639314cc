"""Where a fit's rounds spend their CPU time, as shares, by sampling the stack."""

import json
import signal
import time
import traceback
from collections import Counter

from stopwatch import begun

from fedmdmn.memory import keep_freed_memory

PARTS = {
    "Backward pass, by autograd": ("torch/autograd/",),
    "Forward pass and loss": ("fedmdmn/models/network", "fedmdmn/tasks/"),
    "Stacked layers, forward and backward": ("fedmdmn/training/stacks",),
    "Optimiser": ("fedmdmn/core/optimisers",),
    "Drawing batches": ("fedmdmn/data/", ":draw", ":take", ":labels"),
    "The rest of the local steps": ("fedmdmn/training/trainer",),
}
"""A sample counts for the innermost frame whose file:function holds one of these."""
OTHER = "Messages, checks and averaging"


def sample(_, frame):
    """A signal waits for PyTorch's call to return, so it stands for all the time since the last."""
    global last
    places = (f"{f.f_code.co_filename}:{f.f_code.co_name}" for f, _ in traceback.walk_stack(frame))
    found = (part for at in places for part, marks in PARTS.items() if any(m in at for m in marks))
    now = time.thread_time()
    seconds[next(found, OTHER)] += now - last
    last = time.thread_time()


keep_freed_memory()
fit = begun()
fit.step()
seconds, last = Counter(), time.thread_time()
signal.signal(signal.SIGALRM, sample)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
while fit.done < fit.plan.rounds:
    fit.step()
signal.setitimer(signal.ITIMER_REAL, 0)
print("RESULT", json.dumps({part: seconds[part] / seconds.total() for part in (*PARTS, OTHER)}))
