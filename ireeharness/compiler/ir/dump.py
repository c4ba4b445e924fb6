"""The compiler's dump of a program in the stream dialect, with its barriers and source lines."""

from pathlib import Path

_FOLDER = "stream"


def flags(out: Path) -> list[str]:
    """They change what the compiler prints, and not the module."""
    return [
        "--mlir-print-ir-before=iree-hal-materialize-interfaces",
        f"--mlir-print-ir-tree-dir={out / _FOLDER}",
        "--mlir-print-debuginfo",
        "--mlir-elide-elementsattrs-if-larger=8",
        "--mlir-elide-resource-strings-if-larger=8",
    ]


def read(folder: Path) -> list[str]:
    """The lines of the dump in a compilation's folder; none if it has no dump.

    Dumps deeper in the tree are of the constants that the compiler evaluated.
    """
    dumps = list((folder / _FOLDER).glob("*/*.mlir"))
    return dumps[0].read_text(errors="replace").split("\n") if len(dumps) == 1 else []
