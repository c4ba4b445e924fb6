"""Writes a workload as a workload file, with its programs and values beside it."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

import msgspec
import tomli_w

from ireeharness.workload import values
from ireeharness.workload.spec import Call, Input, ResultOf, SameAs, Workload
from ireeharness.workload.toml_file import VERSION, CallTable, InputTable, WorkloadFile
from ireeharness.workload.values import NULL, Value


class Folder:
    """Collects the files that a workload file names. Names are relative to `root`."""

    def __init__(
        self, root: Path, prefix: str = "", copy: Callable[[Path, Path], object] = shutil.copyfile
    ) -> None:
        self.root, self._prefix, self._copy = root, prefix, copy
        self._taken: set[str] = set()
        self._files: dict[Path, str] = {}
        self._values: dict[tuple[str, str, str], str] = {}

    def add(self, path: Path, name: str) -> str:
        """Copies a file in, once, under that name or one like it."""
        if path not in self._files:
            self._files[path] = self._claim(name)
            self._copy(path, self.root / self._files[path])
        return self._files[path]

    def spell(self, value: Value, raw: bool = False) -> str:
        """As `values.spell_or_store` does. Equal values share one file."""

        def store(suffix: str) -> str:
            key = (value.type, hashlib.sha256(value.flat_bytes().data).hexdigest(), suffix)
            if key not in self._values:
                self._values[key] = self._claim(f"values/{len(self._values)}{suffix}")
                values.write(value, self.root / self._values[key])
            return self._values[key]

        return values.spell_or_store(value, store, raw)

    def file_of(self, value: Value) -> str | None:
        """The name of the file that `spell` puts it in, unless it is short enough to need none."""
        return self.spell(value).partition("@")[2] or None

    def _claim(self, name: str) -> str:
        folder, slash, file = name.rpartition("/")
        stem, suffix = re.sub(r"[^\w-]", "_", Path(file).stem, flags=re.ASCII), Path(file).suffix
        stem = f"{self._prefix}{folder}{slash}{stem.lstrip('-')[:64] or 'file'}"
        suffix = re.sub(r"[^\w.]", "_", suffix, flags=re.ASCII)[:16]
        name, number = stem + suffix, 1
        while name.lower() in self._taken:
            number += 1
            name = f"{stem}-{number}{suffix}"
        self._taken.add(name.lower())
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return name


def describe(workload: Workload, folder: Folder, parameters: dict[str, list[str]]) -> WorkloadFile:
    """Puts the programs and values into `folder`. The parameter files are the caller's to place."""
    recorded = [value for value in workload.values if value in workload.recorded]
    return WorkloadFile(
        program=folder.add(workload.program, f"program{workload.program.suffix.lower()}"),
        companions=[
            folder.add(path, f"companion{path.suffix.lower()}") for path in workload.companions
        ],
        calls=_tables(workload.calls, folder),
        parameters={scope: [*names] for scope, names in parameters.items()},
        compile_flags=list(workload.compile_flags),
        cpu_flags=list(workload.cpu_flags),
        run_flags=list(workload.run_flags),
        tolerance=workload.tolerance,
        thresholds=list(workload.thresholds),
        check_finite=workload.check_finite,
        separate=workload.separate and len(workload.calls) > 1,
        stop_below=workload.stop_below,
        keep_heap=workload.keep_heap,
        recorded=sorted(filter(None, set(map(folder.file_of, recorded)))),
    )


def render(file: WorkloadFile, comments: Sequence[str] = ()) -> str:
    lines = "".join(f"# {' '.join(comment.split())}\n" for comment in comments)
    text = tomli_w.dumps({"version": VERSION, **msgspec.to_builtins(file)})
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", "?", lines) + text


def _tables(calls: Sequence[Call], folder: Folder) -> list[CallTable]:
    named = {given.call for call in calls for given in call.inputs if isinstance(given, ResultOf)}
    spelled: dict[int, str] = {}

    def spell(value: Value) -> str:
        if id(value) not in spelled:
            spelled[id(value)] = folder.spell(value)
        return spelled[id(value)]

    def entry(given: Input) -> str | InputTable:
        if isinstance(given, ResultOf):
            return InputTable(result_of=f"call {given.call + 1}", index=given.index)
        return InputTable(same_as=given.argument) if isinstance(given, SameAs) else spell(given)

    single = [
        CallTable(
            function=call.function,
            name=f"call {index + 1}" if index in named else None,
            inputs=[entry(given) for given in call.inputs],
            expected=[
                spell(due) if due and due is not NULL else "(ignored)" for due in call.expected
            ],
            expected_from=list(call.expected_from),
            result_names=list(call.result_names),
            role=call.role,
        )
        for index, call in enumerate(calls)
    ]
    tables = []
    for table, run in groupby(single):
        repeat = len(list(run))
        # A table's expected results are those of its last repeat alone.
        tables += (
            [table] * repeat if table.expected else [msgspec.structs.replace(table, repeat=repeat)]
        )
    return tables
