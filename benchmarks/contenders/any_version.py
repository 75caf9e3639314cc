"""For each scenario read, make a whole run by the public interface, and print its CPU time."""

import json
import sys
import tempfile
import time

import fedmdmn

for line in sys.stdin:
    keys = json.loads(line)
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        result = fedmdmn.run(keys, out, engine="local", report=False)
        seconds = time.process_time() - began
    accuracy = result["targets"][keys["targets"][0]]["accuracy"]
    print(json.dumps({"seconds": round(seconds, 3), "accuracy": round(accuracy, 4)}), flush=True)
