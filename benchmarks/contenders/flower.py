"""Our apps on Flower's own simulation, with one CPU a client."""

import json
import sys
import time
from pathlib import Path

from ours import report_run
from stopwatch import KEYS, tick

from fedmdmn.engines.ray.cluster import cluster, cores
from fedmdmn.engines.simulation import one_thread
from fedmdmn.runs.journal import SITES
from fedmdmn.runs.resolve import resolve
from fedmdmn.runs.run import Job, Run
from fedmdmn.server.channel import Channel

with cluster(None, cores()):  # the same quiet Ray as ours, started before Flower looks for one
    from flwr.clientapp import ClientApp
    from flwr.serverapp import ServerApp
    from flwr.simulation import run_simulation

    from fedmdmn.server.flower_transport import FlowerTransport

    resolved, out = resolve(KEYS), Path(sys.argv[3])
    server, client = ServerApp(), ClientApp()

    @server.main()
    def main(grid, context):
        while len(nodes := sorted(grid.get_node_ids())) < len(resolved.sites):
            time.sleep(0.05)
        out.with_suffix(".json").write_text(json.dumps([nodes, resolved.sites]))
        link = Channel(FlowerTransport(grid, dict(zip(resolved.sites, nodes, strict=True))), 3600)
        with one_thread():
            report_run(Run(link, Job(resolved.scenario, out, tick)).complete(), out)

    names_file, here = out.with_suffix(".json"), str(Path(__file__).parent)

    @client.train()
    def train(message, context):
        if here not in sys.path:
            sys.path.append(here)
        from flower_site import answer

        context.node_config["folder"] = str(out / SITES)
        return answer(dict(zip(*json.loads(names_file.read_text()), strict=True)), message, context)

    resources = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(server, client, len(resolved.sites), backend_config=resources)
