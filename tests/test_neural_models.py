import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from processes import DEMO, assert_one_line, streamdiar

from streamdiar.acoustics.models import SEGMENTATION_FILE, VOICEPRINT_FILE, resolve_profile
from streamdiar.acoustics.networks import open_session
from streamdiar.acoustics.quantise import SCHEMA, with_integer_lstms
from streamdiar.capture import read_recording


def test_auto_is_neural_only_when_both_models_are_there(tmp_path):
    profiles = []
    for name in (SEGMENTATION_FILE, VOICEPRINT_FILE):
        (tmp_path / name).touch()
        profiles.append(resolve_profile("auto", tmp_path))
    assert profiles == ["builtin", "neural"]
    assert resolve_profile("builtin", tmp_path) == "builtin"


def test_a_mistyped_models_folder_is_not_taken_for_the_builtin_profile(tmp_path):
    result = streamdiar("diarize", DEMO, "--out", tmp_path, "--models", tmp_path / "typo")
    assert_one_line(result, 1, "typo", "no such folder")


@pytest.mark.parametrize("command", ["diarize", "run"])
@pytest.mark.parametrize(
    ("fault", "cause"), [("truncated", "damaged"), ("swapped", "not a voiceprint")]
)
def test_a_bad_model_gets_one_clear_line(models_folder, socket_folder, command, fault, cause):
    good = (models_folder / SEGMENTATION_FILE).read_bytes()
    (socket_folder / SEGMENTATION_FILE).write_bytes(good)
    (socket_folder / VOICEPRINT_FILE).write_bytes(good[:100_000] if fault == "truncated" else good)
    sockets = ["--events", f"ipc://{socket_folder}/e", "--control", f"ipc://{socket_folder}/c"]
    options = ["--out", socket_folder] if command == "diarize" else sockets
    result = streamdiar(command, DEMO, "--models", socket_folder, *options)
    result.stderr = result.stderr.splitlines()[-1]
    assert_one_line(result, 1, socket_folder / VOICEPRINT_FILE, cause)


def test_integer_lstms_agree_with_the_model_as_published(models_folder):
    path = models_folder / SEGMENTATION_FILE
    speech = np.concatenate(list(read_recording(DEMO)))[None, None, :160_000]
    exact, quick = (
        np.exp(session.run(None, {session.get_inputs()[0].name: speech})[0])
        for session in (open_session(path), open_session(path, with_integer_lstms))
    )
    assert 0 < np.abs(exact - quick).mean() < 0.005


def test_lstms_that_spell_out_their_default_layout_are_taken(models_folder, tmp_path):
    schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
    published = (models_folder / SEGMENTATION_FILE).read_bytes()
    model = message_factory.GetMessages([schema])["Model"].FromString(published)
    for node in model.graph.node:
        if node.op_type == "LSTM":  # one more attribute, of name "layout", i 0 and type INT
            node.MergeFromString(b"\x2a\x0d\x0a\x06layout\x18\x00\xa0\x01\x02")
    (path := tmp_path / SEGMENTATION_FILE).write_bytes(model.SerializeToString())
    assert open_session(path).get_inputs()
    assert open_session(path, with_integer_lstms).get_inputs()
