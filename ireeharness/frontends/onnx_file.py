"""A `.onnx` file, which IREE's own importer turns into MLIR. Its weights become parameters."""

import functools
import importlib.metadata
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from ireeharness.errors import CannotTest, UsageError
from ireeharness.frontends.onnx_import import record
from ireeharness.host import cache, extras
from ireeharness.host.warm import call_in_warm_child
from ireeharness.locations import PACKAGE
from ireeharness.reference.onnx import OnnxReference, Original
from ireeharness.workload import Call, Workload, files
from ireeharness.workload.options import WorkloadOptions

_convert_in_child = functools.partial(
    call_in_warm_child, f"{__package__}.onnx_import.convert:convert"
)


def load(source: str, options: WorkloadOptions) -> Workload:
    model = files.existing(Path(source), "model")
    inputs, expected = options.call_values()
    extras.require("onnx", "An ONNX model")
    folder, found, data = imported(model)
    if options.function not in (None, "", "main", found.function, found.graph):
        raise UsageError(
            f"{model.name} has no function {options.function}, only its graph {found.function}",
            "Leave out --function.",
        )
    program, weights = folder / record.PROGRAM, folder / record.WEIGHTS
    parameters = ((record.SCOPE, weights),) if weights.exists() else ()
    call = Call(found.function, inputs, expected, result_names=found.result_names)
    return Workload(
        model.name,
        program,
        (call,) * (options.steps or 1),
        parameters=parameters,
        signature=found.signature,
        input_error=CannotTest(found.unpassable) if found.unpassable else None,
        notes=tuple(found.notes),
        reference=OnnxReference(Original((model.absolute(), *data), program, parameters)),
    )


def imported(
    model: Path, convert: Callable[..., None] = _convert_in_child
) -> tuple[Path, record.Imported, list[Path]]:
    """The import's folder in the cache, its record, and the model's data files.

    Only the model tells which data files it has, so one with any takes two entries of the cache.
    """
    contents = cache.key(_importer(), model.name, model)

    def fetch(data: Sequence[Path]) -> tuple[Path, record.Imported]:
        def build(folder: Path) -> None:
            convert(path=model.absolute(), folder=folder, with_data=bool(data))

        folder = cache.fetch("onnx", cache.key(contents, data), f"Importing {model.name}", build)
        text = (folder / record.RECORD).read_bytes()
        return folder, msgspec.json.decode(text, type=record.Imported)

    folder, found = fetch([])
    beside = model.absolute().parent
    data = [files.existing(beside / name, "model's data file") for name in found.data_files]
    return (*fetch(data), data) if data else (folder, found, data)


@functools.cache
def _importer() -> str:
    versions = [importlib.metadata.version(name) for name in ("onnx", "iree-base-compiler")]
    ours = sorted(Path(record.__file__).parent.glob("*.py"))
    shared = [PACKAGE / "reference/onnx_child/model_file.py", PACKAGE / "results/nodes.py"]
    return cache.key(versions, ours, shared)
