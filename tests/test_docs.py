import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
import typer
from processes import DEMO, PATIENCE_SECONDS, background

import streamdiar
from streamdiar import client, engine
from streamdiar.cli import app
from streamdiar.service.commands import commands
from streamdiar.service.config import load_config

ROOT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "code",
    examples("python-api.md", "python") + examples("protocol.md", "python"),
    ids=lambda code: code.splitlines()[-1].strip()[:30],
)
def test_python_examples_run_and_print(code, station, tmp_path):
    shutil.copy(DEMO, tmp_path / "show.mp3")
    ours = code.replace("tcp://127.0.0.1:7370", station.events)
    ours = ours.replace('"ipc:///run/streamdiar/control"', f"{station.control!r}, 60")
    example = [sys.executable, "-c", ours]
    with background(example, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        if ours == code:
            printed = process.communicate(timeout=PATIENCE_SECONDS)[0]
        else:
            with station.daemon(DEMO, "--speed", 8):
                printed = process.communicate(timeout=PATIENCE_SECONDS)[0]
    assert process.returncode == 0
    assert printed.strip()


def test_the_configuration_example_loads(tmp_path):
    (text,) = examples("running.md", "toml")
    (tmp_path / "c.toml").write_text(text)
    assert list(load_config(tmp_path / "c.toml", {}).named_sources()) == ["radio-1", "studio"]


def test_the_commands_in_the_docs_parse():
    scripts = examples("running.md", "sh") + examples("fleet.md", "sh")
    lines = re.findall(r"(?:^|\| )streamdiar (.*)", "".join(scripts), re.M)
    assert len(lines) > 5
    known = typer.main.get_command(app).commands
    for line in lines:
        name, *arguments = shlex.split(line, comments=True)
        known[name].make_context(name, arguments)


def test_every_control_command_is_in_the_docs():
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in commands() if f"`{name}`" not in pages] == []


def test_the_python_page_has_every_public_name_and_engine_command():
    page = (ROOT / "docs" / "python-api.md").read_text()
    names = [*streamdiar.__all__, *client.__all__, *(c.__name__ for c in get_args(engine.Command))]
    assert [name for name in names if not re.search(rf"\b{name}\b", page)] == []
