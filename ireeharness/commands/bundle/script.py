"""Writes repro.sh, which shows the failure with iree-compile and iree-run-module alone."""

import math
import re
import shlex

from ireeharness.commands import rerun
from ireeharness.commands.bundle.manifest import ISSUE, WORKLOAD, Manifest
from ireeharness.commands.bundle.steps import Steps
from ireeharness.compiler import check_module, diagnostic
from ireeharness.engines import stock
from ireeharness.results import Finding, Limits
from ireeharness.results.wording import one_line

# Well beyond a start of the tool on a busy machine.
_LEAST_HANG_SECONDS = 10
_LEAST_TRIALS, _MOST_TRIALS, _WAITS = 20, 2000, 10

_HEAD = """\
#!/bin/sh
# {about}
# Needs IREE's tools on PATH:  {install}
# Exit status: 1 if the failure shows, 0 if it does not, 125 if it cannot be tested here.
cd "$(dirname "$0")" || exit 125
need() {{ command -v "$1" >/dev/null || {{ echo "$1 is not on PATH. $2" >&2; exit 125; }}; }}
shown() {{ echo "Reproduced: $1"; exit 1; }}
untested() {{ cat "$out/log"; echo "Cannot test: $1" >&2; exit 125; }}
install={quoted_install}
out=$(mktemp -d) || exit 125
trap 'rm -rf "$out"' EXIT
trap 'exit 130' INT TERM
"""
_LINKER = """\
# iree-compile gives its linker's path to a shell unquoted, which fails if it has a space.
case $(command -v iree-compile) in *" "*)
  lld=$(find "$(dirname "$(dirname "$(command -v iree-compile)")")" -name iree-lld | head -n 1)
  ln -s "$lld" "$out/iree-lld" && export IREE_LLVM_EMBEDDED_LINKER_PATH="$out/iree-lld"
esac
"""
_OWN_COMPILER = """\
# It was found with the sender's own build of iree-compile. Put the one to test first on PATH.
"""
_TIMEOUT = """\
timer=$(command -v timeout || command -v gtimeout) || need timeout "Install GNU coreutils."
seconds=${{TIMEOUT:-{seconds}}}
"""
# The wheel's wrappers turn a signal into a status above 128 too.
_DIED = '[ "$status" -gt 128 ]'
_SIGNS = {
    "hang": ('[ "$status" -eq 124 ]', "it had not ended after $seconds s"),
    "crash": (f'{_DIED} || grep -q "Stack dump:" "$out/log"', "it died, with status $status"),
    "error": ('[ "$status" -ne 0 ] && grep -q {status} "$out/log"', "it ended with an error"),
    "compile-error": ('[ "$status" -ne 0 ] && {words}', "iree-compile refuses the program"),
    "wrong-result": (
        f'grep -q -e "^\\[FAILED\\]" -e "{check_module.FAILED}" "$out/log"',
        "a result is wrong",
    ),
    "non-finite": ('grep -Eqi "[=[ ]-?(nan|inf)([] ]|$)" "$out/log"', "a result is not finite"),
    "memory-limit": (f'{_DIED} || grep -q RESOURCE_EXHAUSTED "$out/log"', "it ran out of memory"),
}
_KINDS_SEEN = (*_SIGNS, "stack-overflow")


def render(plan: Steps, manifest: Manifest, hang_seconds: float) -> str:
    """Stock tools come first. What only the harness's checks can see is then left to it."""
    finding = manifest.finding
    about = one_line(finding.signature if finding else manifest.workload)
    text = _HEAD.format(about=about, install=plan.install, quoted_install=shlex.quote(plan.install))
    kind = finding.kind if finding else None
    timed = '"$timer" "$seconds" ' if kind == "hang" else ""
    if timed:
        text += _TIMEOUT.format(seconds=_patience(hang_seconds))
    if plan.compiles:
        text += _OWN_COMPILER if manifest.own_compiler else ""
        text += f'need iree-compile "$install"\n{_LINKER}'
    for weights in manifest.missing_weights:
        name = shlex.quote(weights.place)
        text += f'[ -f {name} ] || {{ echo "Put the weights here first:" {name} >&2; exit 125; }}\n'
    if plan.portable_compiles != plan.compiles:
        text += f"# `host` is each machine's own CPU. {ISSUE} has the flags for the sender's.\n"
    if plan.pass_alone:
        text += f"# The one pass that fails, by itself:\n#   {one_line(plan.pass_alone)}\n"
    compiling = finding is not None and finding.in_compiler
    for command in plan.compiles:
        text += f'\n{timed if compiling else ""}{command} >"$out/log" 2>&1\nstatus=$?\n'
        text += _verdict(finding, "") if compiling else ""
        text += '[ "$status" -eq 0 ] || untested "iree-compile refused the program"\n'
    if plan.run:
        text += _trials(plan, manifest, timed)
    tools = "The IREE tools on PATH" if manifest.own_compiler else "Stock IREE tools"
    if not manifest.own_compiler:
        release = shlex.quote(f"It was seen with IREE {manifest.settings.iree}. On PATH is:")
        text += f"\necho {release}\niree-compile --version 2>&1 | grep -i 'IREE compiler version'\n"
    text += f'\necho "{tools} did not show the failure."\n'
    if not needs_harness(plan, manifest):
        return text
    return text + (
        '[ -z "$STOCK_ONLY" ] || exit 0\n'
        "# It was found with checks that they do not have.\n"
        'need ireeharness "Install it to see this failure."\n'
        f"{harness_command(manifest)}\n"
    )


def outline(plan: Steps, manifest: Manifest, hang_seconds: float) -> str:
    """What the script does, for a reader: every step that it takes to see the failure."""
    finding = manifest.finding
    timed = f"timeout {_patience(hang_seconds)} " if finding and finding.kind == "hang" else ""
    compiling = finding is not None and finding.in_compiler
    lines = [plan.install, *_OWN_COMPILER.splitlines()] if manifest.own_compiler else [plan.install]
    lines += [timed + c if compiling else c for c in plan.portable_compiles]
    if plan.pass_alone:
        lines += ["# Or only the pass that fails:", timed + plan.pass_alone]

    def run(device: str, rest: str = "") -> str:
        return f"{timed}iree-run-module --device={shlex.quote(device)} \\\n    {plan.run}{rest}"

    if plan.run:
        lines += _memory_limit(finding)
        again = f"# Repeat from here, up to {_trial_count(plan, manifest):,} times."
        if _compares(plan, finding):
            into = f" \\\n    {stock.PRINT_EVERYTHING} >"
            lines += [run("local-sync", f"{into}first.txt"), again]
            lines += [run(plan.device, f"{into}again.txt"), "cmp first.txt again.txt"]
        else:
            lines += [again, run(plan.device)]
    return re.sub(r'"\$out/([\w.-]+)"', r"\1", "\n".join(lines))


def harness_command(manifest: Manifest) -> str:
    """Shows the failure with ireeharness, in the unpacked bundle."""
    settings, kind = manifest.settings, manifest.finding.kind if manifest.finding else None
    limits = Limits(timeout=settings.timeout, memory=settings.memory)
    always = 0 < manifest.failures == manifest.trials
    command = rerun.rerun(WORKLOAD, settings.lane(), limits, always, manifest.seed, kind)
    for weights in manifest.missing_parameters:
        command += " " + shlex.quote(stock.parameters_flag(weights.scope, weights.place))
    return command + (' --compiler="$(command -v iree-compile)"' if manifest.own_compiler else "")


def needs_harness(plan: Steps, manifest: Manifest) -> bool:
    finding, settings = manifest.finding, manifest.settings
    if finding is None or finding.in_compiler:
        return False
    helped = settings.sanitizer != "plain" or settings.chaos or settings.holds
    # A tool that checks its results does not print them.
    unprinted = finding.kind == "non-finite" and plan.checks_results
    checked = helped or unprinted or finding.kind not in _KINDS_SEEN
    return bool(plan.obstacle or checked or finding.details.get("tool") == "probe")


def _verdict(finding: Finding | None, margin: str) -> str:
    """A race or an overrun shows in a plain run only by what it does."""
    kinds = [finding.kind] if finding and finding.kind in _SIGNS else ["crash", "wrong-result"]
    status = re.sub(r"\W", "", str(finding.details.get("status", ""))) if finding else ""
    words = _has_words(finding) if finding else ""
    return "".join(
        f"{margin}if {_SIGNS[kind][0].format(status=status or '.', words=words)}; then\n"
        f'{margin}  cat "$out/log"\n{margin}  shown "{_SIGNS[kind][1]}"\n{margin}fi\n'
        for kind in kinds
    )


def _has_words(finding: Finding) -> str:
    """A test for the log of a compile error: another error must not count as this one."""
    text = finding.message.partition("error: ")[2]
    phrases = [p for p in diagnostic.lasting_phrases(text) if p.isprintable()] or ["error"]
    if operator := re.search(r"\((onnx\.\w+)\)$", finding.signature):
        phrases.append(f'"{operator[1]}"')
    return " && ".join(f'grep -qF -e {shlex.quote(phrase)} "$out/log"' for phrase in phrases)


def _patience(hang_seconds: float) -> int:
    return max(_LEAST_HANG_SECONDS, math.ceil(hang_seconds))


def _trial_count(plan: Steps, manifest: Manifest) -> int:
    if not manifest.failures or needs_harness(plan, manifest):
        return _LEAST_TRIALS * 10
    wait = manifest.trials / manifest.failures
    return 3 if wait == 1 else min(_MOST_TRIALS, max(_LEAST_TRIALS, round(_WAITS * wait)))


def _memory_limit(finding: Finding | None) -> list[str]:
    if finding and finding.kind == "memory-limit" and (limit := finding.details.get("limit")):
        return [f"ulimit -d {int(limit) // 1024}"]
    return []


def _compares(plan: Steps, finding: Finding | None) -> bool:
    """With no result to expect, a wrong one shows only as a difference from local-sync's."""
    silent = finding is None or finding.kind in ("race", "wrong-result", "out-of-bounds")
    return silent and not plan.checks_results


def _trials(plan: Steps, manifest: Manifest, timed: str) -> str:
    finding, trials = manifest.finding, _trial_count(plan, manifest)
    text = '\nneed iree-run-module "$install"\n'
    text += f'run() {{\n  {timed}iree-run-module "$@" \\\n    {plan.run}\n}}\n'
    text += "".join(f"{line}\n" for line in _memory_limit(finding))
    compares = _compares(plan, finding)
    reads_results = compares or (finding and finding.kind == "non-finite")
    everything = f" {stock.PRINT_EVERYTHING}" if reads_results else ""
    if compares:
        text += f'run --device=local-sync{everything} >"$out/first" 2>&1\n'
    text += (
        f'trial=0\nwhile [ "$trial" -lt "${{TRIALS:-{trials}}}" ]; do\n  trial=$((trial + 1))\n'
        f'  run --device={shlex.quote(plan.device)}{everything} >"$out/log" 2>&1\n  status=$?\n'
    )
    text += _verdict(finding, "  ")
    text += '  [ "$status" -eq 0 ] || untested "it failed in another way, with status $status"\n'
    if compares:
        text += '  cmp -s "$out/first" "$out/log" || shown "trial $trial differs from local-sync"\n'
    return text + "done\n"
