"""Writes upsampler.onnx. IREE 3.11.0 reads in front of its Resize's input, and 3.14.0 does not."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

random = np.random.default_rng(0)
floor = {"mode": "nearest", "nearest_mode": "floor"}
nodes = [
    helper.make_node("Conv", ["image", "stem"], ["features"], "stem/Conv", pads=[1, 1, 1, 1]),
    helper.make_node("Relu", ["features"], ["active"], "stem/Relu"),
    helper.make_node("Resize", ["active", "", "zoom"], ["large"], "up/Resize", **floor),
    helper.make_node("Conv", ["large", "head"], ["mask"], "head/Conv"),
]
weights = {
    "stem": random.normal(size=(64, 3, 3, 3)),
    "zoom": np.array([1, 1, 2, 2]),
    "head": random.normal(size=(2, 64, 1, 1)),
}
graph = helper.make_graph(
    nodes,
    "upsampler",
    [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 16, 16])],
    [helper.make_tensor_value_info("mask", TensorProto.FLOAT, ["batch", 2, 32, 32])],
    [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
)
model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
onnx.save(model, "upsampler.onnx")
