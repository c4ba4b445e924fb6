"""An unpacked bundle: checks that it names nothing outside itself, and says what it would run."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ireeharness.commands.bundle import flags
from ireeharness.commands.bundle import manifest as manifests
from ireeharness.commands.bundle.manifest import SCRIPT, WORKLOAD, Manifest, damaged
from ireeharness.errors import UsageError
from ireeharness.frontends import load
from ireeharness.host import releases
from ireeharness.results import Lane
from ireeharness.workload import Workload, files, toml_file
from ireeharness.workload.options import WorkloadOptions
from ireeharness.workload.toml_file import InputTable, WorkloadFile

# Any other value with one of these in it could name a file elsewhere.
_FILE_VALUE = re.compile(r"(?:&?\w+=)?@(.+)")
_PATH_LETTERS = re.compile(r"[/\\~@*]")


@dataclass(frozen=True)
class Contents:
    folder: Path
    members: Collection[str]
    manifest: Manifest
    file: WorkloadFile

    @classmethod
    def read(cls, folder: Path, members: Collection[str], origin: Path) -> "Contents":
        """`origin` names it in messages. Only the manifest and the workload file are opened."""
        manifest = manifests.read(folder, origin)
        if WORKLOAD not in members:
            raise damaged(origin, f"it has no {WORKLOAD}")
        try:
            file = toml_file.parse(files.read_text(folder / WORKLOAD), Path(WORKLOAD))
        except UsageError as error:
            raise damaged(origin, error.cause) from error
        left_out = [weights.place for weights in manifest.missing_values]
        for name in _named_files(file):
            if name not in members and name not in left_out:
                raise damaged(origin, f"its workload names {name!r}, which is not in the bundle")
        for flag in (*file.compile_flags, *file.cpu_flags, *file.run_flags):
            if not flag.startswith("-") or not flag.isprintable():
                raise damaged(origin, f"{flag!r} is not a flag")
        return cls(folder, members, manifest, file)

    def workload(self, parameters: Sequence[str] = ()) -> Workload:
        """`parameters` are the user's own files, each `[SCOPE=]FILE`."""
        workload = load.load(self.folder / WORKLOAD, WorkloadOptions(parameters=parameters))
        located = flags.located(workload, self.folder, self.members)
        return replace(located, name=self.manifest.workload)

    def actions(self, lane: Lane | None = None) -> list[str]:
        """All that a replay would install and execute, in the bundle's own lane or in this one."""
        lane, file = lane or self.manifest.settings.lane(), self.file
        programs = [*file.companions, file.program]
        wanted = dict.fromkeys(filter(None, (lane.iree, lane.iree_runtime)))
        lines = [
            f"Install IREE {version} from PyPI, unless it is in the cache, and run it."
            for version in wanted
            if not releases.get(version).is_installed
        ]
        compiler = lane.compiler or "iree-compile"
        for name in programs:
            if name.endswith(".vmfb"):
                lines.append(f"Load {name}, a PREBUILT module, and run its native kernels.")
            else:
                lines.append(f"Compile {name} with {compiler}, and run its native kernels.")
        on = f"the runtime at {lane.runtime}" if lane.runtime else "IREE's runtime"
        lines.append(
            f"The kernels run on {on} ({lane.label}) with your rights and no sandbox, "
            "so they can do whatever you can."
        )
        for tool, given in (
            ("iree-compile", [*file.compile_flags, *file.cpu_flags]),
            ("the runtime", file.run_flags),
        ):
            for flag in given:
                effect = flags.effect(flag)
                lines.append(f"Pass to {tool}{f' a flag that {effect}' if effect else ''}: {flag}")
        return [*lines, f"It runs no Python from the bundle, and not {SCRIPT}."]


def _named_files(file: WorkloadFile) -> Iterator[str]:
    yield from (file.program, *file.companions)
    for names in file.parameters.values():
        yield from [names] if isinstance(names, str) else names
    for call in file.calls:
        for item in (*call.inputs, *call.expected):
            text = str(item.first if isinstance(item, InputTable) else item)
            if _PATH_LETTERS.search(text):
                yield match[1] if (match := _FILE_VALUE.fullmatch(text)) else text
