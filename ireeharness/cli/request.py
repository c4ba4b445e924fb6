"""The shared options, checked and turned into the library's terms."""

import shlex
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ireeharness.cli.output import ReportFiles
from ireeharness.errors import UsageError
from ireeharness.host import claims
from ireeharness.host.stamps import Stamps
from ireeharness.locations import with_home
from ireeharness.results import SANITIZERS, Lane, Limits, Sanitizer
from ireeharness.results.report import Origin

if TYPE_CHECKING:
    from ireeharness.workload import Workload
    from ireeharness.workload.options import WorkloadOptions

_SANITIZER_NAMES: dict[str, Sanitizer] = {name: name for name in SANITIZERS}
_SANITIZER_NAMES |= {"none": "plain", "address": "asan", "thread": "tsan"}
_MAX_TEXT_BYTES = 16 << 20


@dataclass(frozen=True)
class Request:
    source: str
    options: "WorkloadOptions"
    base: Lane
    """Without a driver, a sanitizer or a runtime, of which several may have been named."""
    drivers: tuple[str, ...]
    sanitizers: tuple[Sanitizer, ...]
    runtimes: dict[Sanitizer, str]
    limits: Limits
    files: ReportFiles

    @property
    def seed(self) -> int:
        return self.options.seed

    def workload(self, *, make_inputs: bool = True, **changes: Any) -> "Workload":
        """`changes` are fields of `WorkloadOptions`."""
        from ireeharness.frontends import load

        options = replace(self.options, **changes)
        workload = load.load(self.source, options, self.base, make_inputs=make_inputs)
        flags = (*self.base.compile_flags, *self.base.run_flags)
        words = (*flags, *workload.compile_flags, *workload.run_flags, *(workload.arguments or ()))
        named = [Path(word.rpartition("=")[2]) for word in (*words, *self.base.launcher)]
        for path in (*workload.files, *named, *map(Path, self.runtimes.values())):
            claims.read(path)
        stamps = Stamps.of(workload.files)
        if self.base.compiler:  # lanes of two different builds must not be compared
            from ireeharness.compiler import tools

            tools.require_used(workload, self.base)
            compiler = tools.own_compiler(self.base.compiler)
            for path in compiler.files:
                claims.read(path)
            stamps = Stamps(stamps.files + compiler.stamps.files)
        return replace(workload, stamps=stamps)

    @property
    def lane(self) -> Lane:
        """The lane of a command that runs only one."""
        from ireeharness.toolchain import flags

        if len(self.drivers) > 1:
            raise UsageError("This command takes one --driver", "`matrix` compares several.")
        named = self.sanitizers or (tuple(self.runtimes) if len(self.runtimes) == 1 else ())
        sanitizer = flags.single(named)
        return self.base.replace(
            driver=self.drivers[0] if self.drivers else self.base.driver,
            sanitizer=sanitizer,
            # One of another flavour is refused later, with the reason, and is never ignored.
            runtime=self.runtimes.get(sanitizer) or next(iter(self.runtimes.values()), None),
        )

    @classmethod
    def parse(cls, values: dict[str, Any], program: list[str] | None, to: ReportFiles) -> Self:
        """`program` is what came after `--`."""
        from ireeharness.frontends import load
        from ireeharness.workload import thresholds
        from ireeharness.workload.options import WorkloadOptions

        modules = list(values["modules"])
        source = values["source"]
        if program is not None:
            if source or modules or not program:
                raise UsageError(
                    "After `--` comes an executable and its arguments, in place of a workload",
                    "Write `ireeharness run [OPTIONS] -- ./program args`.",
                )
            source = program[0]
        elif source is None:
            source = modules.pop() if modules else load.DEFAULT
        comparing = tuple(f for f in values["run_flags"] if f.partition("=")[0] in thresholds.FLAGS)
        values = values | {"run_flags": tuple(f for f in values["run_flags"] if f not in comparing)}
        same = ("function", "inputs", "expected", "tolerance", "parameters", "steps", "seed")
        model = ("model", "batch", "sequence_length", "learning_rate")
        options = WorkloadOptions(
            **{name: values[name] for name in (*same, *model)},
            text=_text(values["text"], values["text_file"]),
            params=_params(values["params"]),
            dims=_dims(values["dims"]),
            companions=modules,
            thresholds=comparing,
            check_finite=values["check_finite"],
            arguments=program and program[1:],
        )
        limits = Limits(timeout=values["timeout"], memory=values["memory_limit"])
        origin = Origin(
            source=source, options=asdict(options), timeout=limits.timeout, memory=limits.memory
        )
        return cls(
            source,
            options,
            _lane(values).replace(driver=_usual_driver(source if program is None else "")),
            _drivers(values),
            tuple(dict.fromkeys(map(_sanitizer, _listed(values["sanitizers"])))),
            sort_runtimes(values["runtimes"]),
            limits,
            replace(to, origin=origin),
        )


def _listed(texts: tuple[str, ...]) -> list[str]:
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def _drivers(values: dict[str, Any]) -> tuple[str, ...]:
    """Those that are named, or else the one that the compiler's flags ask for."""
    from ireeharness.compiler.devices import driver_for

    named = [driver.removesuffix("://") for driver in _listed(values["drivers"])]
    if not named and (asked := driver_for(values["compile_flags"])):
        return (asked,)
    return tuple(dict.fromkeys(named))


def _usual_driver(source: str) -> str:
    """A workload file may name the one that its application used."""
    from ireeharness.workload import toml_file

    named = source.lower().endswith(".toml") and toml_file.read(with_home(source)).driver
    return named or Lane().driver


def _sanitizer(name: str) -> Sanitizer:
    if name.lower() not in _SANITIZER_NAMES:
        raise UsageError(f"{name!r} is not a sanitizer", f"Choose from {', '.join(SANITIZERS)}.")
    return _SANITIZER_NAMES[name.lower()]


def _text(text: str | None, file: Path | None) -> str | None:
    from ireeharness.workload import files

    if file is None:
        return text
    if text is not None:
        raise UsageError("--text and --text-file are both given", "Leave one out.")
    if files.existing(file, "text file").stat().st_size > _MAX_TEXT_BYTES:
        raise UsageError(f"{file} is over the limit of 16 MiB", "Give a shorter text.")
    return "\n".join(files.read_text(with_home(file)).splitlines()).rstrip("\n")


def _params(texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    if bad := [name for name, _, value in pairs if not (name and value)]:
        raise UsageError(f"--param {bad[0]} needs a name and a value", "Write --param NAME=VALUE.")
    return {name: value for name, _, value in pairs}


def _dims(texts: tuple[str, ...]) -> dict[str, int]:
    pairs = [text.rpartition("=") for text in texts]
    for text, (name, _, size) in zip(texts, pairs, strict=True):
        if not (name and size.isascii() and size.isdigit() and len(size) < 13):
            raise UsageError(f"--dim {text} needs a name and a size", "Write --dim batch=2.")
    return {name.strip(): int(size) for name, _, size in pairs}


def parse_launcher(text: str | None) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text or ""))
    except ValueError as error:
        raise UsageError(f"Cannot read --launcher: {error}", "Check its quotes.") from error


def parse_release(text: str | None) -> str | None:
    from ireeharness.host import releases

    return text and releases.get(text).version


def parse_compiler(text: str | None) -> str | None:
    from ireeharness.compiler.own_files import locate

    return None if text is None else str(locate(text))


def _lane(values: dict[str, Any]) -> Lane:
    for name in ("compile_flags", "run_flags"):
        if bad := [flag for flag in values[name] if not flag.startswith("-")]:
            option = f"--{name[:-1].replace('_', '-')}"
            raise UsageError(f"{bad[0]!r} is not a flag", f"Write {option}=--name=value.")
    return Lane(
        **{name: values[name] for name in ("backend", "workers", "engine", "target")},
        iree=parse_release(values["iree"]),
        iree_runtime=parse_release(values["iree_runtime"]),
        compiler=parse_compiler(values["compiler"]),
        launcher=parse_launcher(values["launcher"]),
        compile_flags=values["compile_flags"],
        run_flags=values["run_flags"],
        probe=not values["no_probe"],
    )


def sort_runtimes(paths: tuple[str, ...]) -> dict[Sanitizer, str]:
    if not paths:
        return {}
    from ireeharness.engines.embedded.runtimes import by_flavour

    return {flavour: str(runtime.path) for flavour, runtime in by_flavour(paths).items()}
