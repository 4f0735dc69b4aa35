import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdiar import EngineSettings
from streamdiar.capture import SourceSpec
from streamdiar.service.config import Config, ConfigError, StreamConfig, load_config

ROOT = Path(__file__).parents[1]
STREAM = '\n[[streams]]\nsource = "a.wav"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "c.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "c.toml", options)

    return load


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_the_examples_load_and_show_the_defaults(path):
    config = load_config(path, {})
    assert config == Config(streams=config.streams)


@pytest.mark.parametrize("page", ["configs/monitoring.toml", "docs/running.md"])
def test_every_setting_is_described(page):
    words = re.findall(r"(\w+)(?: =|`|\]+)", (ROOT / page).read_text())
    assert {*Config.model_fields, *StreamConfig.model_fields, *EngineSettings.model_fields} <= {
        *words
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('profil = "builtin"' + STREAM, "unknown setting profil; did you mean profile?"),
        ("[engine]\ndead_air_secs = 3" + STREAM, "did you mean dead_air_seconds?"),
        (STREAM + "speed = 2", "unknown setting streams[1].speed; move it to the top of the file"),
        ("dead_air_seconds = 3" + STREAM, "move it to [engine]"),
        ('[streams]\nsource = "a.wav"', "two brackets"),
        ('[[streams]]\nname = "a"', "streams[1].source is missing"),
        ('profile = "fast"' + STREAM, "'builtin' or 'neural'"),
        ("speed = true" + STREAM, "speed = True should be a valid number"),
        ("speed = nan" + STREAM, "speed = nan should be greater"),
        ("state = 3" + STREAM, "state = 3"),
        ("profile = auto", "line 1"),
        ("", "there is no stream"),
        ((STREAM + 'name = "a b"') + (STREAM + 'name = "a_b"'), "two streams are named 'a_b'"),
        ('[[streams]]\nsource = "-"\n' * 2, "only once"),
        ("#" * 2_000_000, "over 1 MB"),
        ("speed = " + "[" * 100_000, "too deep"),
        ("workers = " + "9" * 100_000, "too long"),
        ('state = "a\\u0000"' + STREAM, "has a NUL"),
        (STREAM * 2_001, "over 2000 streams"),
        (STREAM + f'name = "{"n" * 201}"', "at most 200 characters"),
        ("[journal]\nevent_days = true" + STREAM, "should be a valid number"),
        ('[[streams]]\nsorce = "a.wav"', "did you mean source? /"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_gets_one_line_that_names_it(load, tmp_path, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)) as caught:
        load(text)
    assert str(caught.value).startswith(f"{tmp_path / 'c.toml'}: ")
    assert "\n" not in str(caught.value)


_KEYS = [*Config.model_fields, *StreamConfig.model_fields, "event_days", "key", "read", "kbps"]
_VALUES = ["1", "-1", "0.5", "inf", "true", "2020-01-01", "[]", "[1]", "{}", "[{}]", '""', '"~x"']
_VALUES += ['"\\u0000"', '"a\\nb"', '"ipc://"', '"tcp://[:1"', '"http://u:secret@h/"', '"-"']
_HEADS = ["[[streams]]", "[streams]", "[engine]", "[journal]", "[recording]", "[security]", STREAM]
_LINES = st.sampled_from(_HEADS) | st.builds(
    "{} = {}".format, st.sampled_from(_KEYS), st.sampled_from(_VALUES)
)


@settings(max_examples=400)
@given(st.lists(_LINES, max_size=4), st.sampled_from(["", STREAM]))
def test_any_file_loads_or_gets_one_line(tmp_path_factory, lines, stream):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("\n".join([*lines, stream]))
    try:
        assert load_config(path, {}).named_streams()
    except ConfigError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)


@pytest.mark.parametrize("socket", ["events", "control"])
@pytest.mark.parametrize(
    "endpoint",
    [
        "tcp://*:7370",
        "tcp://0.0.0.0:7370",
        "tcp://[::]:7370",
        "tcp://eth0:7370",
        "tcp://127.0.0.1.example:7370",
        "tcp://127.0.0.1:99999",
        "udp://127.0.0.1:7370",
        "ipc://",
        "7370",
    ],
)
def test_only_local_endpoints_are_accepted(load, socket, endpoint):
    with pytest.raises(ConfigError, match=re.escape(f"--{socket} {endpoint} ")):
        load(STREAM, **{socket: endpoint})


def test_localhost_is_loopback(load):
    assert load(STREAM, events="tcp://localhost:1234").events == "tcp://127.0.0.1:1234"


def test_a_file_from_notepad_loads_or_says_how_to_save_it(load):
    assert load(STREAM.replace("\n", "\r\n"), "utf-8-sig") == load(STREAM)
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load(STREAM, "utf-16")


def test_a_files_paths_start_at_its_folder_and_options_override_it(load, tmp_path):
    config = load('state = "s"\nmodels = "m"\nspeed = 2' + STREAM, models=Path("mine"), speed=None)
    assert (config.state, config.models, config.speed) == (tmp_path / "s", Path("mine"), 2)
    assert config.streams[0].source == str(tmp_path / "a.wav")


def test_streams_are_named_by_their_stems():
    sources = ["x/été 1.wav", "y/été 1.mp3", "-", "device:USB: 1", "http://u:p@host/live.mp3?k=1"]
    streams = [StreamConfig(source=source) for source in sources]
    config = Config(streams=[*streams, StreamConfig(source="b.wav", name="stdin")])
    assert [*config.named_sources()] == ["_t__1", "_t__1-2", "stdin-2", "USB__1", "live", "stdin"]


@pytest.mark.parametrize("password", ["secret", "sec@ret", "sec/ret", "sec#ret", "sec?ret"])
@pytest.mark.parametrize("margin", ["", " "])
def test_an_address_is_shown_without_its_secrets(password, margin):
    spec = SourceSpec(f"{margin}https://user:{password}@radio.example:8000/live.mp3?token=secret")
    assert (spec.label, spec.stem) == ("https://radio.example:8000/live.mp3", "live")


@settings(max_examples=300)
@given(st.text("ab1:/@?#[]%. \n", max_size=12))
def test_any_address_can_be_named_shown_and_split(rest):
    spec = SourceSpec(f"http://{rest}")
    assert spec.stem and spec.label.startswith("http://") and "?" not in spec.label
    assert spec.split_login()[0].startswith("http://")


@given(st.integers(1, 300), st.integers(1, 5_000))
def test_histories_fit_the_budget(count, budget):
    config = Config(streams=[StreamConfig(source="a.wav")] * count, repeat_memory_mb=budget)
    each = config.stream_settings().repeat_memory_mb
    assert each * count == pytest.approx(min(budget, 80 * count))
