"""Runs one phase under iree-opt with passes left out, and compiles the rest as usual."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ireeharness.culprits.compiling import trace
from ireeharness.culprits.halving import Outcome, leave_out
from ireeharness.culprits.passes import pipeline
from ireeharness.culprits.passes.outcomes import Outcomes
from ireeharness.culprits.passes.pipeline import Step
from ireeharness.culprits.passes.split import SplitCompile
from ireeharness.host import cache, stopping

# No target has this type, so the compiler fails, and writes its pipeline into a crash reproducer.
_REFUSED = """\
func.func @refused(%x: vector<3xf80>) -> vector<3xf80> {
  %y = math.sin %x : vector<3xf80>
  return %y : vector<3xf80>
}
"""
_INPUT_TYPES = ("onnx", "torch", "stablehlo", "tosa")

_RUN = "--run-reproducer"
_REPRODUCER = """\
// The input of {start}. The pipeline at the end of this file is the rest of the
// phase {phase}, without {names}. `iree-opt --run-reproducer` runs it.
{ir}
{{-#
  external_resources: {{
    mlir_reproducer: {{
      pipeline: "{pipeline}"
    }}
  }}
#-}}
"""


class Omissions:
    """The experiments on one phase, whose input and output come from `split`."""

    def __init__(self, split: SplitCompile, outcomes: Outcomes, index: int) -> None:
        self._split, self._outcomes, self._index = split, outcomes, index
        self.phase = split.phases[index]
        self._out = split.folder / "changed.mlir"
        self._known = {_digest(split.ir(index)): Outcome.SAME}
        self._steps: list[Step] = []
        self.tried: list[str] = []
        """The passes that change the IR, in the order of their last runs."""

    def find(self) -> list[str] | None:
        """The passes without which it is right, which is usually one or none.

        `None` if iree-opt does not show the fault even with nothing left out.
        """
        split, index = self._split, self._index
        if _digest(split.ir(index - 1)) == _digest(split.ir(index)):
            return []
        self._steps = next((s for s in self._pipelines() if self._test(s) is Outcome.SAME), [])
        if not self._steps:
            return None
        changing = pipeline.read_changing(self._trace("after-all", "after-change"))
        latest_first = dict.fromkeys(step.name for step in reversed(self._steps))
        self.tried = [name for name in reversed(latest_first) if name in changing]
        return leave_out(self.tried, lambda names: self._test(_without(self._steps, names)))

    def keep(self, names: Sequence[str]) -> tuple[Path, str] | None:
        """A reproducer, and the command that makes the right module of it. It is tried first.

        It starts at the first of those passes or, if IR from there does not serve, at the phase.
        """
        first = next(at for at, step in enumerate(self._steps) if step.name in names)
        for start in dict.fromkeys((first, 0)):
            if reproducer := self._reproducer(start, names):
                return reproducer, self._command(reproducer)
        return None

    def _command(self, reproducer: Path) -> str:
        split, tool = self._split, self._split.compiler.tool
        opt = shlex.join([str(tool("iree-opt")), str(reproducer), _RUN, *split.opt_flags])
        if split.needs_probe:  # stock tools could not run the module
            return opt
        flags = [*split.starting_after(self._index), *split.flags, "-o", "right.vmfb"]
        return f"{opt} | {shlex.join([str(tool('iree-compile')), '-', *flags])}"

    def _reproducer(self, start: int, names: Sequence[str]) -> Path | None:
        split = self._split
        before = f"--pass-pipeline={pipeline.spell(self._steps[:start])}"
        if not split.optimize(split.ir(self._index - 1), before, self._out):
            return None
        rest = pipeline.spell(_without(self._steps[start:], names))
        text = _REPRODUCER.format(
            start=self._steps[start].name,
            phase=self.phase,
            names=", ".join(names),
            ir=self._out.read_text(errors="replace").rstrip(),
            pipeline=re.sub(r'["\\]', r"\\\g<0>", rest),
        )
        (draft := split.folder / "reproducer.mlir").write_text(text)
        if not split.optimize(draft, _RUN, self._out):
            return None
        if self._outcomes.of(self._out, split.starting_after(self._index)) is not Outcome.RIGHT:
            return None
        return cache.store("reproducer", f"before-{self._steps[start].name}.mlir", text.encode())

    def _pipelines(self) -> Iterator[list[Step]]:
        """The one with the most steps first."""
        runs = pipeline.read_runs(self._trace("before-all", "after-all"))
        deep, shallow = (pipeline.steps_of(runs, opens) for opens in (True, False))
        options = {} if any(step.options for step in deep) else self._options(deep)
        # iree-opt lacks a few of MLIR's own passes, which most programs can do without.
        known = set(re.findall(r"(?m)^ +--([\w-]+)", self._split.compiler.flags_help("iree-opt")))
        for steps in [deep] if deep == shallow else [deep, shallow]:
            yield [step for step in pipeline.with_options(steps, options) if step.name in known]

    def _trace(self, *when: str) -> str:
        flags = [*(f"--mlir-print-ir-{word}" for word in when), "--mlir-disable-threading"]
        brief = [flag for flag in trace.FLAGS if not flag.startswith("--mlir-print-ir-")]
        return self._split.run_phase(self._index, *flags, *self._split.compiler.known_flags(brief))

    def _options(self, steps: Sequence[Step]) -> pipeline.Options:
        """Those of the passes from this phase on, as far as a crash reproducer lists them."""
        split = self._split
        (program := split.folder / "refused.mlir").write_text(_REFUSED)
        (written := split.folder / "pipeline.mlir").write_text("")
        names = " ".join(step.name for step in steps) if self.phase == "input" else ""
        input_type = [f"--iree-input-type={kind}" for kind in _INPUT_TYPES if kind in names][:1]
        flags = [*split.starting_after(self._index - 1), *input_type]
        split.compile(program, *flags, f"--mlir-pass-pipeline-crash-reproducer={written}")
        text = written.read_text(errors="replace") if written.exists() else ""
        listed = re.search(r'pipeline: "(.*)"', text)
        return pipeline.read_options(listed[1] if listed else "")

    def _test(self, steps: Sequence[Step]) -> Outcome:
        split, flag = self._split, f"--pass-pipeline={pipeline.spell(steps)}"
        try:
            with self._outcomes.patience():
                if not split.optimize(split.ir(self._index - 1), flag, self._out):
                    return Outcome.UNKNOWN
        except stopping.OutOfTime:
            stopping.check_deadline()
            return Outcome.UNKNOWN
        if (digest := _digest(self._out)) not in self._known:
            self._known[digest] = self._outcomes.of(self._out, split.starting_after(self._index))
        return self._known[digest]


def _without(steps: Sequence[Step], names: Sequence[str]) -> list[Step]:
    return [step for step in steps if step.name not in names]


def _digest(ir: Path) -> int:
    """Stands for its contents. The two tools end a file differently."""
    return hash(ir.read_bytes().strip())
