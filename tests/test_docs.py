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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", " ")
    scripts = re.findall(r"```sh\n(.*?)```", text, re.DOTALL) + re.findall(r"^    (.*)", text, re.M)
    lines = re.findall(r"(?:^|\| )streamdiar ([^|>\n]*)", "\n".join(scripts), re.M)
    assert len(lines) > 40
    for line in lines:
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_every_control_command_is_in_the_docs():
    pages = "".join(page.read_text() for page in PAGES)
    assert [name for name in commands() if f"`{name}`" not in pages] == []


def test_the_python_page_has_every_public_name_and_engine_command():
    page = (ROOT / "docs" / "python-api.md").read_text()
    names = [*streamdiar.__all__, *client.__all__, *(c.__name__ for c in get_args(engine.Command))]
    assert [name for name in names if not re.search(rf"\b{name}\b", page)] == []
