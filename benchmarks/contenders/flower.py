"""Our fit on Flower's own simulation, with one CPU a client, and the same quiet Ray as ours."""

import time

from shared import RESOLVED, report, timed_fit

from fedmdmn.engines.ray.cluster import cluster, cores
from fedmdmn.server.channel import Channel

with cluster(None, cores()):
    from flower_client import CLIENT
    from flwr.serverapp import ServerApp
    from flwr.simulation import run_simulation

    from fedmdmn.server.flower_transport import FlowerTransport

    server, sites = ServerApp(), RESOLVED.sites

    class Addressed:
        """Flower's grid, which also tells each node the site that it is."""

        def __init__(self, grid):
            while len(nodes := sorted(grid.get_node_ids())) < len(sites):
                time.sleep(0.05)
            self.grid, self.names = grid, dict(zip(nodes, sites, strict=True))

        def send_and_receive(self, messages, timeout):
            for message in (messages := list(messages)):
                message.metadata.group_id = self.names[message.metadata.dst_node_id]
            return self.grid.send_and_receive(messages, timeout=timeout)

    @server.main()
    def main(grid, context):
        grid = Addressed(grid)
        nodes = {site: node for node, site in grid.names.items()}
        report(**timed_fit(Channel(FlowerTransport(grid, nodes), 3600)))

    resources = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
    run_simulation(server, CLIENT, len(sites), backend_config=resources)
