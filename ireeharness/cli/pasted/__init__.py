"""Takes the command lines of IREE's own tools, as pasted from a bug report or a guide."""

from ireeharness.cli.pasted.translation import Command, Translation, translate

__all__ = ["Command", "Translation", "translate"]
