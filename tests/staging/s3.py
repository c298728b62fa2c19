"""A real S3 server."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

from tests.cluster import wait_until
from tests.cluster.programs import CHECKOUT

RCLONE = Path(sys.executable).with_name("rclone")
KEY_ID, KEY = "the-key-id", "the-secret-key"


class S3:
    def __init__(self, address):
        self.secret = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": KEY, "AWS_ENDPOINT_URL": address}

    def rclone(self, *words):
        """Its paths begin with :s3:."""
        flags = ["--config=", "--s3-provider=Other", "--s3-env-auth", "--s3-endpoint", self.secret["AWS_ENDPOINT_URL"]]
        return subprocess.check_output([RCLONE, "--quiet", *flags, *words], env=self.secret)


@contextmanager
def s3_server(folder, host="127.0.0.1"):
    """It has the bucket `bucket`."""
    with socket.create_server((host, 0)) as probe:
        address = f"{host}:{probe.getsockname()[1]}"
    settings = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": KEY, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [CHECKOUT / ".tools/s3/bin/minio", "server", "--quiet", "--address", address, folder / "objects"]

    def is_up():
        with suppress(OSError), urlopen(f"http://{address}/minio/health/cluster"):
            return True

    environment = settings | {"HOME": str(folder), "PATH": os.defpath}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(is_up, "the S3 server", interval=0.1)
            s3 = S3(f"http://{address}")
            s3.rclone("mkdir", ":s3:bucket")
            yield s3
        finally:
            server.kill()
