"""The manual's examples, and a terminal in which a reader types a page's commands in order."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from processes import PATIENCE_SECONDS, background, wait_for

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# The beginnings of the commands that no test here can run, and what does.
NOT_RUN = {
    ("python3 -m venv", "pip install"): "these download packages: .ci/run",
    ("python benchmarks/", "python -m training."): "these take up to an hour, and are run by hand",
}
PAGES_NOT_RUN = {
    "install.md": "it needs root and systemd: benchmarks/under_systemd.py",
    "architecture.md": "its one block is a diagram",
}

_FENCED = r"^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```"


def examples(page, language):
    blocks = re.findall(_FENCED, PAGES[page].read_text(), re.MULTILINE)
    return [code for written_in, code in blocks if written_in == language]


def commands(page):
    """Those in `sh` blocks and indented ones, without their comments."""
    blocks = re.findall(rf"{_FENCED}|^    (.*)", PAGES[page].read_text(), re.MULTILINE)
    script = "\n".join(code if language == "sh" else line for language, code, line in blocks)
    lines = re.sub(r"(?m)(^| )# .*", "", script.replace("\\\n", "")).splitlines()
    skipped = sum(NOT_RUN, ())
    return [line.strip() for line in lines if line.strip() and not line.startswith(skipped)]


class Terminal(ExitStack):
    """`stand_ins` replace a page's placeholders and addresses with the test's own."""

    def __init__(self, page, fixture):
        super().__init__()
        self.fixture = fixture
        self.left, self.stand_ins = commands(page), {}
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "no_proxy": "*",
        }
        self._variables = ""

    def run(self, words, *added):
        """What the next command prints. It must have these words, and succeed."""
        result = subprocess.run(
            self._next(words, added),
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    @contextmanager
    def running(self, words, *added, until, status=0):
        """The next command is one that goes on. Yields what it has printed once `until` matches."""
        arguments, log = self._next(words, added, "exec "), Path(f"{len(self.left)}.log")
        with log.open("w") as file:
            streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            with background(arguments, env=self.environment, **streams) as process:
                try:
                    wait_for(
                        lambda: re.search(until, log.read_text()) or process.poll() is not None
                    )
                    assert process.poll() is None
                    yield log.read_text()
                finally:
                    process.terminate()
                    process.wait(PATIENCE_SECONDS)
                    print(log.read_text())  # which pytest shows with a failure
        assert process.returncode == status
        assert "Traceback" not in log.read_text()

    def _next(self, words, added, prefix=""):
        while re.match(r"(export )?\w+=", line := self.left.pop(0)):
            self._variables += f"{line}\n"
        assert words in line, "the page's commands have changed: have its test follow them"
        for written, own in self.stand_ins.items():
            line = line.replace(written, str(own))
        line = " ".join([line, *map(str, added)])
        assert not re.search(r"(?!ipc)[a-z]{3}://(?!127\.0\.0\.1:)", line), "this needs a stand-in"
        return ["bash", "-eo", "pipefail", "-c", self._variables + prefix + line]
