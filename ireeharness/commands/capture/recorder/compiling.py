"""Observes IREE's two Python interfaces to its compiler, for each module's source and flags."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .journal import Journal, NoRoom, digest_of, mapped, release_of
from .observing import Failed, Observation, Patches

# What we know of a session, a source, an invocation or an output is kept on the object itself.
_KNOWN = "_ireeharness"
_BYTECODE = b"ML\xefR"
_WHOLE_PIPELINE = 0


class CompilerObserver:
    def __init__(self, journal: Journal, patches: Patches) -> None:
        self._journal, self._patches = journal, patches
        self._global_flags: list[str] = []
        self._api: Any = None

    def attach_to_tools(self, binaries: Any) -> None:
        """`compile_str` and `compile_file` start iree-compile through this."""
        self._patches.observe(binaries, "invoke_immediate", self._tool)

    def attach_to_api(self, api: Any) -> None:
        self._api, observe = api, self._patches.observe
        observe(api, "_initializeGlobalCL", self._set_global_flags)
        observe(api.Session, "set_flags", self._set_flags)
        observe(api.Source, "open_file", self._open_source)
        observe(api.Output, "open_file", self._open_output)
        observe(api.Invocation, "parse_source", self._parse)
        observe(api.Invocation, "export_module", self._edit)
        observe(api.Invocation, "execute_text_pass_pipeline", self._edit)
        observe(api.Invocation, "execute", self._execute)
        observe(api.Invocation, "output_vm_bytecode", self._output)

    def _begin(self, source: Any, flags: Sequence[str], compiler: str) -> int | None:
        text = memoryview(source).cast("B")
        is_bytecode = bytes(text[:4]) == _BYTECODE
        if not is_bytecode and bytes(text[-1:]) == b"\0":
            text = text[:-1]
        try:
            file = self._journal.store(text, ".mlirbc" if is_bytecode else ".mlir")
        except NoRoom:
            self._journal.note("A module's source was left out, as it would pass --max-size.")
            return None
        where = {"folder": str(Path.cwd()), "release": release_of(compiler, "compiler")}
        return self._journal.begin("compile", source=file, flags=flags, compiler=compiler, **where)

    def _tool(self, command_line: Sequence[str], immediate_input: Any = None) -> Observation:
        tool, source, *flags = map(os.fsdecode, command_line)
        if Path(tool).stem != "iree-compile" or not (source == "-" or Path(source).is_file()):
            return
        number = self._begin(immediate_input if source == "-" else mapped(source), flags, tool)
        if number is None:
            return
        try:
            module = yield
        except Failed as error:
            self._journal.end(number, error=str(error)[:2000])
            return
        files = [flag[3:] for flag in flags if flag.startswith("-o=")]
        files += [flags[place + 1] for place, flag in enumerate(flags[:-1]) if flag == "-o"]
        self._journal.end(number, module=digest_of(module or mapped(files[-1])))

    def _set_global_flags(self, *words: str) -> Observation:
        yield
        self._global_flags = list(words[1:])

    def _set_flags(self, session: Any, *flags: str) -> Observation:
        yield
        vars(session).setdefault(_KNOWN, []).extend(flags)

    def _open_source(self, session: Any, file_path: str) -> Observation:
        setattr((yield), _KNOWN, Path(file_path).absolute())

    def _open_output(self, file_path: str) -> Observation:
        setattr((yield), _KNOWN, Path(file_path).absolute())

    def _parse(self, invocation: Any, source: Any) -> Observation:
        """The text is copied, as the application may remove its file before it compiles."""
        file = getattr(source, _KNOWN, None)
        text = bytes(mapped(file) if file else source._backing_ref)
        if (yield):
            setattr(invocation, _KNOWN, {"source": text})

    def _edit(self, invocation: Any, *_: Any, **__: Any) -> Observation:
        vars(invocation).get(_KNOWN, {}).pop("source", None)
        yield

    def _execute(self, invocation: Any, pipeline: int = _WHOLE_PIPELINE) -> Observation:
        known = vars(invocation).setdefault(_KNOWN, {})
        source = known.pop("source", None)
        if pipeline != _WHOLE_PIPELINE:
            return
        if source is None:  # it was built or edited in memory
            with contextlib.closing(self._api.Output.open_membuffer()) as output:
                invocation.output_ir_bytecode(output)
                source = bytes(output.map_memory())
        flags = [*self._global_flags, *getattr(invocation.session, _KNOWN, [])]
        if (number := self._begin(source, flags, self._api._dylib._name)) is None:
            return
        if (yield):
            known["number"] = number
            self._journal.end(number)
        else:
            self._journal.end(number, error="The compiler refused the program")

    def _output(self, invocation: Any, output: Any) -> Observation:
        yield
        if (number := getattr(invocation, _KNOWN, {}).get("number")) is not None:
            file = getattr(output, _KNOWN, None)
            module = mapped(file) if file else output.map_memory()
            self._journal.end(number, module=digest_of(module))
