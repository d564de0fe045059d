import json
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from file_faults import FileFaults

import hub
from hub.plugins import file_name
from hub.testing import TrackerContract


class TestContract(FileFaults, TrackerContract):
    tracker = "jsonl"
    folder = "out"
    tolerance = 0

    def options(self, id="r"):
        return {"all_metrics": True, "dir": f"out/{file_name(id)}"}

    def start(self, id="r", **arguments):
        """A line does not say which run it is from, so each run gets its own output folder."""
        return hub.init(id=id, report_to="jsonl", options={"jsonl": self.options(id)}, **arguments)

    def read_metrics(self, run_id):
        points = defaultdict(list)
        for name, data in self._lines(run_id):
            points[name].append((data["step"], float(data["value"])))
        return points

    def read_times(self, run_id, key):
        stamps = [data["timestamp"] for name, data in self._lines(run_id) if name == key]
        return [datetime.fromisoformat(stamp).timestamp() for stamp in stamps]

    def _lines(self, run_id):
        text = Path(self.options(run_id)["dir"], "training_logs.jsonl").read_text()
        return [(line["name"], line["data"]) for line in map(json.loads, text.splitlines())]
