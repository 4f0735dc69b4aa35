import json
import sys

import pytest
from typer.testing import CliRunner

from streamdiar.cli import app
from streamdiar.turns import Turn, format_rttm

TRUTH = format_rttm("show", [Turn(0, 60, "ada"), Turn(60, 100, "NA")])
GUESS = format_rttm("show", [Turn(10, 80, "s1"), Turn(80, 105, "s2")])


def score(folder, *options, **files):
    for name, text in files.items():
        side, stem, suffix = name.split("_")
        (folder / side).mkdir(exist_ok=True)
        (folder / side / f"{stem}.{suffix}").write_text(text)
    return CliRunner().invoke(app, ["score", f"{folder}/truth", f"{folder}/guess", *options])


def pooled(result):
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("truth", [TRUTH, "\ufeff;; by ear\r\n\r\n" + TRUTH.replace(" ", "\t")])
def test_errors_are_shares_of_the_true_speech(tmp_path, truth):
    result = score(tmp_path, "--json", "--collar", "0", truth_a_rttm=truth, guess_b_rttm=GUESS)
    errors = {"der": 0.35, "missed": 0.1, "false_alarm": 0.05, "confusion": 0.2}
    assert pooled(result) == {"recording": "(all)", "seconds": 100, **errors}


def test_the_collar_lies_on_each_side_and_a_uem_limits_what_is_scored(tmp_path):
    files = {"truth_a_rttm": TRUTH, "guess_a_rttm": GUESS}
    assert pooled(score(tmp_path, "--json", **files))["seconds"] == 99
    assert pooled(score(tmp_path, "--json", truth_a_uem="show 1 20 50"))["der"] == 0


def test_a_recording_with_no_hypothesis_is_wholly_missed(tmp_path):
    other = TRUTH.replace("show", "other")
    result = score(tmp_path, truth_a_rttm=TRUTH, truth_b_rttm=other, guess_a_rttm=TRUTH)
    assert result.stdout.splitlines()[-1].split() == [
        "(all)",
        "03:18.0",
        "50.0%",
        "50.0%",
        "0.0%",
        "0.0%",
    ]
    assert "other: has no turns" in result.stderr


@pytest.mark.parametrize("line", ["SPEAKER show 1 3,5 2 <NA> <NA> ada", "SPEAKER show 1 3"])
def test_a_bad_line_is_named(tmp_path, line):
    result = score(tmp_path, truth_a_rttm=TRUTH + line, guess_a_rttm=GUESS)
    assert result.exit_code == 1 and "a.rttm:3: has" in result.stderr


def test_a_missing_extra_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "streamdiar.store.reports.scoring", raising=False)
    monkeypatch.setitem(sys.modules, "pyannote.core", None)
    result = score(tmp_path)
    assert result.exit_code == 1 and "pip install 'streamdiar[score]'" in result.stderr
