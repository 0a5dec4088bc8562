"""A server on a free port of this machine, and plain HTTP to it."""

import contextlib
import http.client
import json
import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from harness import PATIENCE
from jobs import started_job, wait_until


def code_of(answer):
    status, text = answer
    error = json.loads(text)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return status, error["code"]


class Server:
    def __init__(self, process, ids, log, key):
        self.process, self.ids, self.log, self.key = process, ids, log, key
        self.wait_until(lambda: "\nserving " in log.read_text())
        self.port = int(re.search(r"^serving .* on http://.*:(\d+)$", log.read_text(), re.M)[1])

    def wait_until(self, condition):
        def holds():
            met = condition()
            assert met or self.process.poll() is None or condition(), self.log.read_text()
            return met

        wait_until(holds, self.process)

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def headers(self):
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def ask(self, path, body=None, headers=None):
        """Returns the status and text of a POST, or of a GET if there is no body. A dict is sent as JSON."""
        data = json.dumps(body) if isinstance(body, dict) else body
        with self.connect() as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, data, self.headers() if headers is None else headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    @contextlib.contextmanager
    def begun(self, body):
        """Sends a completion request and does not wait for it. Leaving the block cuts the connection."""
        with self.connect() as connection:
            connection.request("POST", "/v1/completions", json.dumps(body), self.headers())
            yield connection

    def metric(self, name):
        families = text_string_to_metric_families(self.ask("/metrics")[1])
        values = [
            each.value for family in families for each in family.samples if each.name == f"infer_dist_{name}"
        ]
        assert values
        return sum(values)

    def wait_for(self, **values):
        self.wait_until(lambda: all(self.metric(name) == value for name, value in values.items()))


@contextlib.contextmanager
def started_server(*flags, ranks=None, key=None, folder=Path(), **settings):
    log = folder / "server.log"
    with (
        log.open("w") as errors,
        started_job(
            "serve",
            "--port",
            0,
            *flags,
            ranks=ranks,
            env={"INFER_DIST_API_KEY": key},
            stderr=errors,
            **settings,
        ) as job,
    ):
        yield Server(*job, log, key)
