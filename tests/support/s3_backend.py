"""moto's S3 on loopback, which fails on demand."""

import itertools
import logging
import threading

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


class S3:
    """`fault` is an HTTP status with S3's error code, or None."""

    def __init__(self):
        self.fault, self.faulted, self.uploads = None, 0, []
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._one_at_a_time = threading.Lock()  # S3's conditional writes are atomic.
        self._buckets = (f"bucket-{number}" for number in itertools.count())
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._server.server_port}",
            "AWS_ACCESS_KEY_ID": "for-tests",
            "AWS_SECRET_ACCESS_KEY": "for-tests-only",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
            "NO_PROXY": "127.0.0.1",
        }

    def new_bucket(self, monkeypatch):
        """Points this test and its couriers here, and sets `url` to an empty bucket's."""
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)
        self.fault, self.faulted, self.uploads = None, 0, []
        self.client, self.bucket = boto3.client("s3"), next(self._buckets)
        self.client.create_bucket(Bucket=self.bucket)
        self.url = f"s3://{self.bucket}"

    def keys(self):
        listing = self.client.list_objects_v2(Bucket=self.bucket)
        return [each["Key"] for each in listing.get("Contents", ())]

    def download(self, folder):
        for key in self.keys():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file(self.bucket, key, folder / key)

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request, respond):
        if fault := self.fault:
            self.faulted += 1
            respond(f"{fault[0]} Fault", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{fault[1]}</Code><Message>{fault[1]}</Message></Error>".encode()]
        if request["REQUEST_METHOD"] == "PUT":
            self.uploads.append(request["PATH_INFO"])
        with self._one_at_a_time:
            return self._moto(request, respond)
