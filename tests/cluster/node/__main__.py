"""Runs the process node until SIGTERM. `Cluster` starts it."""

import asyncio
import contextlib
import logging
import resource
import shutil
import signal
import sys
import threading

import aiohttp

from tests.cluster.credentials import Credentials
from tests.cluster.https import Endpoint
from tests.cluster.node.leases import renew_for_ever
from tests.cluster.node.machine import Machine
from tests.cluster.node.server import Server
from tests.cluster.node.settings import Settings
from tests.cluster.node.tasks import cancel_all


async def run(settings: Settings) -> None:
    credentials = Credentials(settings.state)
    connector = aiohttp.TCPConnector(ssl=credentials.client_context(), limit=32)
    url = f"https://127.0.0.1:{settings.api_port}"
    async with aiohttp.ClientSession(url, connector=connector, timeout=aiohttp.ClientTimeout()) as session:
        machine = Machine(settings, session)
        api = Endpoint("127.0.0.1", settings.api_port, credentials.client_context())
        threading.Thread(target=renew_for_ever, args=(api, list(machine.nodes.values())), daemon=True).start()
        await Server(machine).start(credentials.server_context())
        running = asyncio.create_task(machine.run())
        # Containers would inherit a signal that is ignored here, as SIGINT is under `nohup` or `&`.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        try:
            with contextlib.suppress(asyncio.CancelledError):
                await running
        finally:
            await cancel_all()  # This kills the containers.


def main() -> None:
    settings = Settings.parse(sys.argv[1:])
    logging.basicConfig(format="%(asctime)s %(message)s")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    shutil.rmtree(settings.memory, ignore_errors=True)
    try:
        asyncio.run(run(settings))
    finally:
        shutil.rmtree(settings.memory, ignore_errors=True)


if __name__ == "__main__":
    main()
