"""A loopback proxy that fails on demand, in front of a real server."""

import contextlib
import http.client
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy:
    """`fault` is an HTTP status, "hang", "lose the answer" or None. Closed, it refuses all."""

    def __init__(self, upstream_port):
        self.upstream_port = upstream_port
        self.delay = 0
        """Seconds that each request takes, as over a long distance."""
        self.fault = None
        self.only = ""
        """The fault is for the paths that contain this."""
        self.body, self.headers = b"refused by the proxy", {}
        """What comes with a fault's status."""
        self.faulted = 0
        self.gate = lambda path, headers, body: None
        """A platform's own rules: it may answer with a status and a JSON object itself."""
        self.requests = []
        """The path of each."""
        self.credentials = set()
        self.port = 0
        self.open()
        self.uri = f"http://127.0.0.1:{self.port}"

    def open(self):
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.proxy, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        if not self._closed.is_set():
            self._closed.set()
            self._server.shutdown()
            self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server.proxy
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.fault if proxy.only in self.path else None
        proxy.credentials.add(self.headers.get("Authorization"))
        proxy.requests.append(self.path.partition("?")[0])
        time.sleep(proxy.delay)
        headers = {}
        if isinstance(fault, int):
            status, data, headers = fault, proxy.body, proxy.headers
        elif answer := proxy.gate(self.path, self.headers, body):
            status, data = answer[0], json.dumps(answer[1]).encode()
        elif fault != "hang":
            upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream_port)
            with contextlib.closing(upstream):
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                status, data = answer.status, answer.read()
        proxy.faulted += fault is not None
        if fault == "hang":
            proxy._closed.wait(600)
        elif fault != "lose the answer":
            with contextlib.suppress(OSError):
                self.send_response(status)
                for name, value in {"Content-Length": str(len(data)), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = relay

    def log_message(self, *_):
        pass
