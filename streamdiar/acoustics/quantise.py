"""Turns an ONNX network's LSTM layers into integer ones, which take half the time.

onnxruntime's own quantiser does the same, but would add a second and 50 MB to every start.
"""

from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory, text_format

LARGEST = 63  # seven bits, as products of eight overflow on processors without VNNI
LSTM_INPUTS = 8
FLOAT, INT8 = 1, 3
DOMAIN = "com.microsoft"

# The few fields of onnx.proto that are needed. Protobuf carries the others through unchanged.
SCHEMA = """name: "onnx"
message_type { name: "Model"
    field { name: "graph" number: 7 type_name: "Graph" }
    field { name: "opset_import" number: 8 type_name: "Opset" label: LABEL_REPEATED } }
message_type { name: "Opset"
    field { name: "domain" number: 1 type: TYPE_STRING }
    field { name: "version" number: 2 type: TYPE_INT64 } }
message_type { name: "Graph"
    field { name: "node" number: 1 type_name: "Node" label: LABEL_REPEATED }
    field { name: "initializer" number: 5 type_name: "Tensor" label: LABEL_REPEATED } }
message_type { name: "Node"
    field { name: "input" number: 1 type: TYPE_STRING label: LABEL_REPEATED }
    field { name: "op_type" number: 4 type: TYPE_STRING }
    field { name: "attribute" number: 5 type_name: "Attribute" label: LABEL_REPEATED }
    field { name: "domain" number: 7 type: TYPE_STRING } }
message_type { name: "Attribute"
    field { name: "name" number: 1 type: TYPE_STRING }
    field { name: "i" number: 3 type: TYPE_INT64 } }
message_type { name: "Tensor"
    field { name: "dims" number: 1 type: TYPE_INT64 label: LABEL_REPEATED }
    field { name: "data_type" number: 2 type: TYPE_INT32 }
    field { name: "name" number: 8 type: TYPE_STRING }
    field { name: "raw_data" number: 9 type: TYPE_BYTES } }
"""


def with_integer_lstms(path: Path) -> bytes:
    schema = text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto())
    model: Any = message_factory.GetMessages([schema])["Model"].FromString(path.read_bytes())
    tensors = model.graph.initializer
    constants = {each.name: each for each in tensors if each.raw_data and each.data_type == FLOAT}
    for node in model.graph.node:
        if node.op_type != "LSTM" or not constants.keys() >= set(node.input[1:3]):
            continue
        node.op_type, node.domain = "DynamicQuantizeLSTM", DOMAIN
        for layout in [each for each in node.attribute if each.name == "layout" and not each.i]:
            node.attribute.remove(layout)  # opset 14 may spell out this default, which is refused
        node.input.extend([""] * (LSTM_INPUTS - len(node.input)))
        for index in (1, 2):  # the weights of the input, and of the recurrence
            tensor = constants[node.input[index]]
            weights = np.frombuffer(tensor.raw_data, "<f4").reshape(tensor.dims).swapaxes(1, 2)
            scale = np.abs(weights).max(axis=1).clip(1e-12) / LARGEST
            parts = {
                f"{tensor.name}/integers": np.rint(weights / scale[:, None]).astype(np.int8),
                f"{tensor.name}/scale": scale,
                f"{tensor.name}/zero": np.zeros(scale.shape, np.int8),
            }
            for name, part in parts.items():
                kind = INT8 if part.dtype == np.int8 else FLOAT
                tensors.add(name=name, dims=part.shape, data_type=kind, raw_data=part.tobytes())
            node.input[index], *scaling = parts
            node.input.extend(scaling)
    if all(each.domain != DOMAIN for each in model.opset_import):
        model.opset_import.add(domain=DOMAIN, version=1)
    serialised: bytes = model.SerializeToString()
    return serialised
