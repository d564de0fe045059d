"""The conformance kit's readers for a tracker that stores `captured_text`."""


class CapturedTexts:
    """A subclass has `read_captured(run_id, key)`, which gives all of a key's text."""

    def read_system(self, run_id):
        series = self.read_metrics(run_id).items()
        return {key: [v for _, v in points] for key, points in series if key.startswith("system/")}

    def read_console(self, run_id):
        return self.read_captured(run_id, "run/stdout") + self.read_captured(run_id, "run/stderr")

    def read_git(self, run_id):
        return self.read_captured(run_id, "run/git")

    def read_diff(self, run_id):
        return self.read_captured(run_id, "run/diff")

    def read_versions(self, run_id):
        return self.read_captured(run_id, "run/versions")

    def read_traceback(self, run_id):
        return self.read_captured(run_id, "run/traceback")
