"""The two Flower apps that `fedmdmn site` and `fedmdmn coordinate` run: see docs/deployment.md."""

from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

__all__ = ["client_app", "server_app"]


def client_app() -> ClientApp:
    from fedmdmn.clients.deployed_app import DeployedSiteApp

    return DeployedSiteApp()


def server_app() -> ServerApp:
    from fedmdmn.runs.deployment import CoordinatorApp

    return CoordinatorApp()
