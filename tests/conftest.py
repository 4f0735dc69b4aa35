"""What every test module may rely on."""

import os
import tempfile
from pathlib import Path

# Set before numpy or onnxruntime is imported, and inherited by the processes that tests start.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["XDG_DATA_HOME"] = os.devnull  # so that `auto` never finds models that the user fetched
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("manual", "manual_desk", "processes", "programme")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def require():
    """`require(condition, reason)` skips a test that this machine cannot run, or fails it in CI."""

    def check(condition, reason):
        if condition:
            return
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(f"CI may skip nothing: {reason}")
        pytest.skip(reason)

    return check


@pytest.fixture(scope="session")
def shared(require):
    """The folder of test material beside the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    require((folder / "corpus").is_dir(), "needs the test corpus in ../shared")
    return folder


@pytest.fixture
def socket_folder():
    """A folder with a short path, as a socket's may have only about 100 bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def station(socket_folder):
    from processes import Station

    station = Station(socket_folder)
    with station.subscriber:
        yield station


@pytest.fixture(scope="session")
def corpus(shared):
    from programme import Corpus

    return Corpus(shared)


@pytest.fixture(scope="session")
def builtin():
    from streamdiar.engine import load_models

    return load_models("builtin")


@pytest.fixture(scope="session")
def models_folder(shared, require, tmp_path_factory):
    """segmentation-3.0 from the hub, and the corpus's test copy of CAM++."""
    from streamdiar.acoustics import hub, models

    folder = tmp_path_factory.mktemp("models")
    try:
        hub.fetch(hub.PINS[0], folder)
    except models.ModelError as error:
        require(False, str(error))
    (folder / models.VOICEPRINT_FILE).symlink_to(shared / "models" / "campplus-test-copy.onnx")
    return folder


@pytest.fixture(scope="session")
def neural(models_folder):
    from streamdiar.engine import load_models

    return load_models("neural", models_folder)


@pytest.fixture(params=["builtin", "neural"])
def models(request):
    """Each profile in turn."""
    return request.getfixturevalue(request.param)
