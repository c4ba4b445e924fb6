"""Accepts the flags of `iree-run-module` and `iree-compile`, as pasted from a bug report."""

import re
from collections.abc import Sequence
from pathlib import Path

from ireeharness.errors import UsageError

_RUN_FLAG = re.compile(
    r"--(?:task|cuda|hip|vulkan|metal|device|parameter|module|trace|print|instrument)_"
)
_THRESHOLD = re.compile(r"--(?:expected_(?:b?f\d+_threshold|rtol)|equality_mode)=.*")
_RENAMED = {
    "--task_topology_group_count": "--workers",
    "--entry_function": "--function",
    "--function_input": "--input",
    "--module_file": "--module",
}
_IGNORED = ("--output_max_element_count=",)  # results are always shortened, and compared whole


def translate(arguments: Sequence[str], takes_value: set[str]) -> list[str]:
    """Our own spelling of the arguments. `takes_value` names the options that consume the next."""
    translated: list[str] = []
    is_value = False
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if is_value:
            translated.append(argument)
        elif name == "--flagfile":
            translated += translate(_flag_file(Path(value)), takes_value)
        elif name in _RENAMED:
            translated.append(f"{_RENAMED[name]}{equals}{value}")
        elif _THRESHOLD.fullmatch(argument):
            translated.append(f"--threshold={argument}")
        elif _RUN_FLAG.match(name):
            translated.append(f"--run-flag={argument}")
        elif name.startswith("--iree-") and name != "--iree-runtime":
            translated.append(f"--compile-flag={argument}")
        elif not argument.startswith(_IGNORED):
            translated.append(argument)
        last = translated[-1].replace("_", "-") if translated else ""
        is_value = not is_value and last in takes_value
    return translated


def _flag_file(path: Path) -> list[str]:
    from ireeharness.workload import files

    lines = map(str.strip, files.read_text(files.existing(path, "flag file")).splitlines())
    flags = [line for line in lines if line and not line.startswith(("#", "//"))]
    if any(flag.startswith("--flagfile") for flag in flags):
        raise UsageError(f"{path} names another flag file", "Give each with its own --flagfile.")
    return [re.sub(r'^([^=]+)="(.*)"$', r"\1=\2", flag) for flag in flags]
