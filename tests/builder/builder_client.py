"""A builder on loopback, and requests to it as its page makes them."""

import json
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from importlib.resources import files
from urllib.parse import urlsplit

from llmcontract.builder.document import Document
from llmcontract.builder.server import Server
from llmcontract.builder.workspace import Workspace

STARTER = files("llmcontract.builder").joinpath("starter.proto").read_text(encoding="utf-8")


class Client:
    def __init__(self, url):
        self.url, parts = url, urlsplit(url)
        self.port, self.token = parts.port, parts.fragment.removeprefix("token=")
        self.origin = f"http://127.0.0.1:{self.port}"

    def send(self, method, path, body=None, **headers):
        """A header that is given as None is left out."""
        headers = {"Origin": self.origin, "Authorization": f"Bearer {self.token}"} | headers
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, {name: value for name, value in headers.items() if value})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def post(self, route, headers=None, **request):
        status, body = self.send("POST", f"/api/{route}", json.dumps(request), **(headers or {}))
        return status, json.loads(body)

    def ask(self, route, **request):
        status, answer = self.post(route, **request)
        assert status == 200, answer
        return answer


@contextmanager
def serving(file=None, tools=(), port=0):
    with Server(Workspace(file and Document(str(file)), tools), port) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield Client(server.url)
        finally:
            server.shutdown()


@contextmanager
def command(*arguments, python=("-m", "llmcontract"), **options):
    """`llmcontract builder`, in a process of its own."""
    line = [sys.executable, *python, "builder", "--no-open", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield Client(process.stdout.readline().strip())
        finally:
            process.terminate()
