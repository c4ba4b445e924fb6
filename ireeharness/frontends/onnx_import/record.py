"""What an import leaves in its folder. Unlike its neighbours, this module is light."""

import msgspec

from ireeharness.workload.spec import Argument

RECORD = "imported.json"
PROGRAM = "model.mlir"
WEIGHTS = "weights.safetensors"
SCOPE = "model"


class Imported(msgspec.Struct, kw_only=True):
    data_files: list[str]
    """Relative to the model's folder."""
    graph: str = ""
    """Its name in the model."""
    function: str = ""
    signature: tuple[Argument, ...] = ()
    result_names: tuple[str, ...] = ()
    unpassable: str | None = None
    """Why the model can only be compiled, and not called."""
    notes: list[str] = []
