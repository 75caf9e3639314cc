"""Time whole runs of the command, and measure their peak memory. Use an idle machine.

    python benchmarks/whole_run.py

Memory is the proportional set size (Linux), summed over the command and all its processes.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from common import save

RUNS = ("stroke", "stroke --engine local", "stroke --set method=auto", "digits")


def measured_run(words, out):
    command = [Path(sys.executable).with_name("fedmdmn"), "run", *words.split(), "--out", out]
    start, peak = time.perf_counter(), 0
    run = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while run.poll() is None:
        total = 0
        with contextlib.suppress(psutil.Error):
            for process in (run, *run.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    total += process.memory_full_info().pss
        peak = max(peak, total)
        time.sleep(0.5)
    if run.returncode:
        sys.exit(f"the run failed with status {run.returncode}")
    result = json.loads(Path(out, "result.json").read_text())
    return {
        "peak_gb": round(peak / 1e9, 2),
        "seconds": round(time.perf_counter() - start),
        "rounds": result["rounds"],
        "accuracy": next(iter(result["targets"].values()))["accuracy"],
    }


if __name__ == "__main__":
    for words in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            measured = measured_run(words, folder)
        save("whole-run", words, measured)
        print(words, measured, flush=True)
