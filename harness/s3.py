"""A real S3-compatible server on loopback: SeaweedFS, from conda-forge."""

import contextlib
import json
import os
import secrets
import subprocess
from pathlib import Path

import boto3
from botocore import exceptions
from botocore.config import Config

from harness.service import eventually, free_port
from harness.tools import conda_program

KEY_ID, SECRET = "test-key-id", "test-secret-key"
BUCKET = "envhost"


def variables_for(endpoint):
    """They name the credentials, and keep boto3 from looking for others in files or at a metadata address."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }


class S3Server:
    """`with S3Server(folder) as s3`: give a process `s3.variables`, and `s3.new_url()` as its ENVHOST_BLOBS_URL."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._port = free_port()
        self.endpoint = f"http://127.0.0.1:{self._port}"
        self.variables = variables_for(self.endpoint)
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        session = boto3.Session(KEY_ID, SECRET, region_name="us-east-1")
        self.client = session.client("s3", endpoint_url=self.endpoint, config=config)

    def new_url(self):
        return f"s3://{BUCKET}/{secrets.token_hex(4)}"

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        user = {"name": "test", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
        (self._folder / "users.json").write_text(json.dumps({"identities": [user]}))
        ports = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self._ports = {name: free_port() for name in ports}
        flags = self._ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": ".",
            "master.telemetry": "false",
            "master.raftHashicorp": "true",
            "master.electionTimeout": "500ms",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.port": self._port,
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "s3.config": "users.json",
        }
        command = [conda_program("weed", "seaweedfs"), "-logtostderr", "server"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                [*command, *(f"-{name}={value}" for name, value in flags.items())],
                cwd=self._folder,
                env={"HOME": str(self._folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"},  # One volume is enough.
                stdout=log,
                stderr=log,
            )
        try:
            eventually(self._takes_objects, what="a working S3 server")
        except BaseException:
            self.__exit__()
            raise
        return self

    def _takes_objects(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with contextlib.suppress(exceptions.BotoCoreError, exceptions.ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            # Once it has a volume, SeaweedFS holds every write until it has been up for 15 s.
            return [self.client.put_object(Bucket=BUCKET, Key=key, Body=b"ready") for key in ("first", "second")]

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        for port in (self._port, *self._ports.values()):  # No flag moves these sockets.
            for socket in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                socket.unlink()
