import re
import shutil
import subprocess
import sys
import tomllib
from typing import get_args

import pytest
from manual import PAGES, examples
from processes import DEMO, PATIENCE_SECONDS, background

import streamdiar
from streamdiar import client, engine
from streamdiar.service.commands import commands
from streamdiar.service.config import load_config
from streamdiar.store.journal import Retention


@pytest.mark.parametrize(
    "code",
    [code for page in PAGES for code in examples(page, "python")],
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


@pytest.mark.parametrize(
    ("page", "streams"),
    [
        ("running.md", ["radio-1", "studio"]),
        ("recording.md", ["live", "USB_Audio"]),
        ("sources.md", ["studio-a", "studio-b"]),
    ],
)
def test_the_configuration_examples_load(page, streams, tmp_path):
    (text,) = examples(page, "toml")
    (tmp_path / "c.toml").write_text(text)
    assert list(load_config(tmp_path / "c.toml", {}).named_sources()) == streams


def test_the_retention_example_gives_the_defaults():
    assert tomllib.loads(*examples("state.md", "toml")) == {"journal": Retention().model_dump()}


def test_no_block_is_in_a_language_that_these_tests_would_pass_over():
    marks = [m for page in PAGES.values() for m in re.findall(r" *```.*", page.read_text())]
    assert set(marks[::2]) <= {
        f"```{each}" for each in ("sh", "python", "toml", "csv", "conf", "text")
    }


@pytest.mark.parametrize("page", PAGES.values(), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_every_control_command_is_in_the_docs():
    pages = "".join(page.read_text() for page in PAGES.values())
    assert [name for name in commands() if f"`{name}`" not in pages] == []


def test_the_python_page_has_every_public_name_and_engine_command():
    page = PAGES["python-api.md"].read_text()
    names = [*streamdiar.__all__, *client.__all__, *(c.__name__ for c in get_args(engine.Command))]
    assert [name for name in names if not re.search(rf"\b{name}\b", page)] == []
