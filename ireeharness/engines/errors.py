"""Tells an IREE status that is a fault from one that is bad input or a lane that cannot run."""

import re

from ireeharness.diagnostics import ending
from ireeharness.diagnostics.status import CODES, IreeStatus
from ireeharness.engines import failed_check, stock
from ireeharness.engines.embedded.session import ABOUT_THE_DEVICE
from ireeharness.engines.setting import Setting
from ireeharness.errors import CannotTest, UsageError
from ireeharness.host.machine import usable_memory
from ireeharness.results import Finding
from ireeharness.results.finding import LOAD, OPENING
from ireeharness.results.signature import signature

Place = int | str | None
"""Where a trial was: the index of a call, one of `Finding.step`'s other steps, or unknown."""

_STATUS = re.compile(rf"\b({CODES})\b;? ?(.*)")
_BAD_FLAG = re.compile(r"flag '[^']*' not recognized|[Ff]lag.*(?:pars|invalid)|FLAGS ERROR")
_BAD_INPUT = re.compile(r"hal\.buffer(?:_view)?\.assert|input list and function mismatch")
_BAD_PARAMETERS = re.compile(
    r"parameter.*(?:found|range|format|provider)|(?:found|range|format).*parameter"
    r"|safetensors|gguf|IRPA|io/(?:formats|parameter)",
    re.IGNORECASE,
)
_UNRESOLVED = re.compile(r"optional import .* not resolved")
_NEEDS_A_SANITIZER = re.compile(r"library is compiled with \w+ support but the host runtime is not")
_DAMAGED = re.compile(r"[Ff]lat[Bb]uffer|bytecode verif|verifier\.c")
_MISFIT = re.compile(
    r"version mismatch|signature mismatch|required import|resolving module|module features"
    r"|no type registered|not registered|INCOMPATIBLE|executable (?:format|loader)|unsupported"
    r"|does not support|none of the executable|compiled with .*[Ss]anitizer|runtime version"
    r"|HAL device .* not found|ELF machine"
)


def has_status(text: str) -> bool:
    return bool(_STATUS.search(text) or _BAD_FLAG.search(text))


def _quotes_a_flag(status: IreeStatus, setting: Setting) -> bool:
    """Whether what it calls invalid is a part of the value of one of the user's flags."""
    quoted = re.findall(r"['`]([^'`]+)['`]", status.words.partition(";")[0])
    values = [flag.partition("=")[2] for flag in stock.run_flags(setting.workload, setting.lane)]
    return status.code == "INVALID_ARGUMENT" and any(q in value for q in quoted for value in values)


def to_finding(text: str, place: Place, setting: Setting) -> Finding:
    """The finding for an error's text. Raises if it is not IREE's fault."""
    if check := failed_check.to_finding(text, place, setting):
        return check
    match = _STATUS.search(text)
    status = IreeStatus(*match.groups() if match else ("", text.strip().partition("\n")[0]))
    code, words, summary = status.code, status.words, str(status)
    lane = setting.lane
    if _BAD_FLAG.search(text) or (place == LOAD and _quotes_a_flag(status, setting)):
        raise UsageError(
            f"The runtime refuses a flag: {summary}",
            "Check its spelling, and that this release has it.",
        )
    if status.is_out_of_memory:
        return _out_of_memory(summary, words, setting)
    if place == OPENING or (place == LOAD and ABOUT_THE_DEVICE.search(text)):
        raise CannotTest(
            f"The {lane.hal_driver} driver cannot start here: {summary}",
            "`ireeharness doctor` lists the lanes that can run.",
        )
    if _BAD_INPUT.search(text) and code == "INVALID_ARGUMENT":
        raise UsageError(
            f"An input does not fit the function: {words}",
            "Check the element types of --input; IREE counts them from 0. NumPy's arrays are "
            "64-bit unless you say otherwise, and so are most models' indices.",
        )
    if setting.workload.parameters and _BAD_PARAMETERS.search(text):
        raise UsageError(
            f"The parameters do not fit the module: {words}",
            "Check each --parameters SCOPE=FILE: the scope, and that the file is the right one.",
        )
    if _UNRESOLVED.search(text):
        raise CannotTest(
            f"The program calls what no module provides: {words}", "Give its --module."
        )
    if _NEEDS_A_SANITIZER.search(text):
        raise CannotTest(
            f"This runtime cannot load sanitized kernels: {summary}",
            "Give --runtime one that is built with that sanitizer, or leave out --launcher.",
        )
    prebuilt = setting.workload.is_prebuilt
    mixed = prebuilt or lane.iree_runtime or lane.runtime or lane.compiler
    if place == LOAD and _MISFIT.search(text):
        raise CannotTest(
            f"This runtime cannot load the module: {summary}",
            "Name the release that compiled it with --iree, and a driver that it was compiled for. "
            "Another architecture needs --runtime and --launcher.",
        )
    if place == LOAD and _DAMAGED.search(text) and mixed:
        raise (UsageError if prebuilt else CannotTest)(
            f"The module is damaged, or from another release: {words}",
            "Compile it again, or name its release with --iree.",
        )
    return Finding(
        kind="error",
        message=summary,
        signature=signature("error", code, status.gist),
        site="runtime",
        details={"status": code},
    )


def _out_of_memory(summary: str, words: str, setting: Setting) -> Finding:
    limit = setting.limits.memory or usable_memory()
    statistics = setting.statistics
    sizes = [int(number) for number in re.findall(r"\b\d{9,}\b", words)]
    needed = max([*sizes, statistics.scratch_bytes if statistics else 0])
    if needed > limit:
        return ending.too_large("The module", needed, limit)
    return ending.refused_allocation(summary, limit)
