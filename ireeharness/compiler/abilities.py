"""What a current compiler does and an old one does not, and how to ask one that has no release.

A compiler that gives no clear answer, as a broken one does not, is taken for a current one. Its
failure then shows on the user's program, where it is a finding.
"""

import enum
import os
import re
from pathlib import Path

from ireeharness.host import cache, child


class Ability(enum.Enum):
    """The value is the first release that has it."""

    LLVMCPU_FLAGS = "20230404.479"  # they were --iree-llvm-*
    DETECTS_INPUT_TYPE = "20230815.614"
    CPU_IMPLIES_FEATURES = "20231004.665"
    PROBED_LIBRARIES = "20240828.999"  # version 5 of the library ABI, or a later one
    EDITABLE_FROM_PYTHON = "3.0.0"


ASKING_SECONDS = 20.0

_PROGRAM = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
  %y = "{op}"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}}
"""
_FOR_CPU = "--iree-hal-target-backends=llvm-cpu"
_FOR_VMVX = "--iree-hal-target-backends=vmvx"
_LIBRARY_VERSION = re.compile(r"%iree_hal_executable_library_header_t \{ i32 (\d+)")


def ask(program: Path, flags_help: str) -> frozenset[Ability]:
    """All but `EDITABLE_FROM_PYTHON`, which is not the program's to tell."""
    has_old_names = "--iree-llvm-target-cpu" in flags_help
    with cache.scratch() as folder:

        def compiled(op: str, *flags: str) -> child.Ended:
            (source := folder / "question.mlir").write_text(_PROGRAM.format(op=op))
            return child.run([program, source, *flags], timeout=ASKING_SECONDS)

        def reads_hlo(*flags: str) -> bool:
            return not compiled("stablehlo.add", _FOR_VMVX, "-o", os.devnull, *flags).returncode

        needs_input_type = (
            "=mhlo" in flags_help and not reads_hlo() and reads_hlo("--iree-input-type=mhlo")
        )
        host = f"--iree-{'llvm' if has_old_names else 'llvmcpu'}-target-cpu=host"
        dumps = [
            f"--iree-hal-dump-executable-{kind}-to={folder}"
            for kind in ("sources", "intermediates")
        ]
        ended = compiled("arith.addf", _FOR_CPU, host, *dumps, "-o", str(folder / "answer.vmfb"))
        sources, libraries = (
            "".join(file.read_text(errors="replace") for file in folder.glob(pattern))
            for pattern in ("module_*.mlir", "*.ll")
        )
    library = _LIBRARY_VERSION.search(libraries)
    # Compilers of version 5 and later all write their LLVM IR as text.
    is_old_library = int(library[1]) < 5 if library else bool(sources) and not ended.returncode
    lacks = {
        Ability.LLVMCPU_FLAGS: has_old_names,
        Ability.DETECTS_INPUT_TYPE: needs_input_type,
        Ability.CPU_IMPLIES_FEATURES: 'cpu_features = ""' in sources,
        Ability.PROBED_LIBRARIES: is_old_library,
    }
    return frozenset(ability for ability, is_lacking in lacks.items() if not is_lacking)
