"""An operator's commands on one state folder, and what they leave in it."""

import json

from typer.testing import CliRunner

from streamdiar.cli import app

PRESENTER, GUEST, CALLER = "libri-1993", "libri-7367", "libri-2078"


class Desk:
    def __init__(self, state):
        self.state = state

    def __call__(self, *words):
        arguments = [*map(str, words), "--state", str(self.state)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def do(self, *words):
        result = self(*words)
        assert result.exit_code == 0, result.stderr
        return result

    def refuses(self, *words, status=1):
        """The one line that says why."""
        result = self(*words)
        assert (result.exit_code, result.stdout) == (status, ""), result.stderr
        (line,) = result.stderr.splitlines()
        return line

    def rows(self, *words):
        return [*map(json.loads, self.do(*words, "--json").stdout.splitlines())]

    def files(self):
        """Each file's bytes. One that a daemon replaces meanwhile is left out."""
        found = {}
        for path in self.state.rglob("*"):
            try:
                found[path.name] = path.read_bytes() if path.is_file() else b""
            except FileNotFoundError:
                continue
        return found

    def holding(self, traces):
        """The names of the files in which each trace is found, for those that are."""
        files = self.files()
        found = {
            label: [name for name, data in files.items() if trace in data]
            for label, trace in traces.items()
        }
        return {label: names for label, names in found.items() if names}
