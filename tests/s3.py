"""An S3 server on loopback."""

import os
import socket
import subprocess
import sys
import time
import uuid

import pytest

SECRET = "s3cr3t-of-the-tests"


class Server:
    def __enter__(self):
        self._s3fs = pytest.importorskip("s3fs", reason="S3 needs the extra `s3`")
        pytest.importorskip("moto", reason="the S3 server, moto, is not installed")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while not self._listens():
            assert self.process.poll() is None, "the S3 server did not start"
            time.sleep(0.1)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def bucket(self, monkeypatch):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "tests",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
        }.items():
            monkeypatch.setenv(name, value)
        self._s3fs.S3FileSystem.clear_instance_cache()  # an instance keeps its first endpoint
        name = uuid.uuid4().hex
        self._s3fs.S3FileSystem(skip_instance_cache=True).call_s3("create_bucket", Bucket=name)
        return f"s3://{name}"
