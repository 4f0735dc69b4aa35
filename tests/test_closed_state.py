"""An operator who names the service's folder, which is closed to them."""

import os

import pytest
from desk import Desk


@pytest.mark.parametrize("command", ["status", "report", "people list", "clips remove acme"])
def test_a_closed_folder_says_how_to_reach_its_daemon(command, tmp_path, monkeypatch):
    # No mode closes a folder to root, who may run the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.F_OK)
    assert "permission denied; leave out --state" in Desk(tmp_path).refuses(*command.split())
    assert not list(tmp_path.iterdir())
