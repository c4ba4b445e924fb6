import pickle

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from ireeharness.frontends import onnx_file
from ireeharness.frontends.onnx_import.convert import convert
from ireeharness.reference import base
from ireeharness.reference.onnx_child import bench
from ireeharness.workload import Value, values


@pytest.fixture
def model(tmp_path):
    """Saves a graph, given in ONNX's text form, with these initializers."""

    def save(text, opset=21, name="model.onnx", external=False, **initializers):
        header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>'
        proto = parser.parse_model(f"{header} {text}")
        for key, array in initializers.items():
            proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), key))
        path = tmp_path / name
        onnx.save(proto, path, save_as_external_data=external, location="data", size_threshold=0)
        return path

    return save


@pytest.fixture
def in_process(monkeypatch):
    """The importer and the reference run here, and not in a child that takes a second to start."""
    monkeypatch.setattr(onnx_file.imported, "__defaults__", (convert,))
    monkeypatch.setattr(
        base,
        "call_in_warm_child",
        lambda _, **given: bench.serve(**pickle.loads(pickle.dumps(given))),
    )


@pytest.fixture
def as_value():
    return lambda given: values.parse(given) if isinstance(given, str) else Value.of(given)
