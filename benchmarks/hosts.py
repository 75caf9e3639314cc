"""Machines for a deployment: a network namespace and a folder each, joined by a bridge.

It needs Linux, iproute2, and root in a network namespace of its own, as `unshare --net` gives.
"""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from threading import Thread

BRIDGE, PORT = "10.77.0.254", 8443


def ip(words, inside=()):
    subprocess.run([*inside, "ip", *words.split()], check=True)


def make_bridge():
    links = subprocess.check_output(["ip", "-o", "link", "show", "up"], text=True).splitlines()
    if len(links) > 1:
        sys.exit("Run this in a network namespace that has only loopback: unshare --net.")
    ip("link add name hub type bridge")
    ip(f"address add {BRIDGE}/24 dev hub")
    ip("link set dev hub up")


class Host:
    def __init__(self, number, folder):
        self.folder, self.address, self.wire = folder, f"10.77.0.{number}", f"wire{number}"
        folder.mkdir(parents=True)
        self.holder, self.process = subprocess.Popen(["unshare", "--net", "sleep", "inf"]), None
        own = Path(f"/proc/{self.holder.pid}/ns/net")
        while own.readlink() == Path("/proc/self/ns/net").readlink():
            time.sleep(0.01)
        self.inside = ["nsenter", f"--net={own}"]
        ip(f"link add name {self.wire} type veth peer name eth0 netns {self.holder.pid}")
        ip(f"link set dev {self.wire} master hub up")
        ip(f"address add {self.address}/24 dev eth0", self.inside)
        ip("link set dev eth0 up", self.inside)

    def start(self, *arguments):
        """With no arguments, the last command again."""
        self.arguments = arguments or self.arguments
        command = [*self.inside, sys.executable, "-m", "fedmdmn", *self.arguments]
        unaided = {key: value for key, value in os.environ.items() if key != "FEDMDMN_DATA"}
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=unaided, stdout=log, stderr=log
            )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def cut(self, seconds):
        """Packets vanish, and neither end is told."""
        ip(f"link set dev {self.wire} nomaster")
        time.sleep(seconds)
        ip(f"link set dev {self.wire} master hub")

    def close(self):
        self.kill()
        ip(f"link delete dev {self.wire}")
        self.holder.kill()
        self.holder.wait()


@contextmanager
def delayed(address, seconds):
    """At the bridge's address, a relay to `address` that holds every byte for so long, each way."""
    loop = asyncio.new_event_loop()

    async def carry(reader, writer):
        try:
            while chunk := await reader.read(2**16):
                loop.call_later(seconds, writer.write, chunk)
            await asyncio.sleep(2 * seconds)
        finally:
            writer.close()

    async def relay(reader, writer):
        try:
            onward = await asyncio.open_connection(address, PORT)
        except ConnectionRefusedError:  # the coordinator is not up, and the site will try again
            writer.close()
            return
        await asyncio.gather(
            carry(reader, onward[1]), carry(onward[0], writer), return_exceptions=True
        )

    server = loop.run_until_complete(asyncio.start_server(relay, BRIDGE, PORT))
    Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(server.close)
