"""Our libraries in the stand-in simulator, on IREE's arm64 runtime and with Darwin's unwinder."""

from pathlib import Path

import pytest

from ireeharness import api, locations
from ireeharness.apple import inserted
from tests.ios.test_lanes import DOUBLE, ENDLESS, OVERFLOW, build, report

TESTS = Path(__file__).parent.parent
HAZARDS = TESTS / "run" / "hazards.mlir"
WILD_READ = [HAZARDS, "--function=pick", "--input=4xf32=1", f"--input=i64={1 << 44}"]


def gaps(mac):
    return " ".join(note for note in mac.report["notes"] if note.startswith("Not checked"))


def test_a_lane_runs_without_them_and_says_so(mac, portable):
    mac.run(*DOUBLE, *portable, status=0)
    assert "flight recorder" in gaps(mac)
    assert "Holds" in gaps(mac)


@pytest.mark.gate
def test_a_crash_has_its_kernel_and_its_stack_and_only_the_first_waits(mac, arm64_with_libraries):
    mac.set(report=report("not_the_sentinels"))
    lane = [*arm64_with_libraries, "--driver=local-task", "--workers=2"]
    mac.run(*WILD_READ, *lane, "--trials=3", "--collect=out", status=1)
    (lane,) = mac.report["lanes"]
    (finding,) = lane["findings"]
    assert (finding["site"], lane["failures"]) == ("kernel", 3)
    assert finding["dispatch"].startswith("pick_dispatch_0")
    assert finding["source"].startswith(f"{HAZARDS}:")
    assert lane["timeline"]
    functions = [frame.get("function") or "" for frame in finding["stacks"][0]["frames"]]
    assert any(name.startswith("iree_task_worker") for name in functions), functions
    assert len(list(mac.folder.glob("out/*/*.ips"))) == 1
    assert "flight recorder" not in gaps(mac)


@pytest.mark.gate
def test_an_overflow_and_a_hang_need_no_report_of_the_system(mac, arm64_with_libraries):
    mac.set(report=report("not_the_sentinels"))
    mac.run(*OVERFLOW, *arm64_with_libraries, status=1)
    (finding,) = mac.report["lanes"][0]["findings"]
    assert (finding["kind"], finding["site"]) == ("stack-overflow", "kernel")
    mac.run(*ENDLESS, *arm64_with_libraries, "--driver=local-task", "--timeout=1", status=1)
    (finding,) = mac.report["lanes"][0]["findings"]
    assert finding["kind"] == "hang"
    assert "iree_vm_" in str(finding["stacks"])
    assert "not_the_sentinels" not in str(finding["stacks"])


@pytest.mark.gate
def test_chaos_finds_a_result_that_depends_on_the_order(mac, arm64_with_libraries):
    amounts = "--input=256xi32=" + ",".join(map(str, range(256)))
    program = [TESTS / "stress/overwrite.mlir", "--input=256xi32=0", "--input=256x1xi32=0", amounts]
    program += ["--expected-output=256xi32=255" + ",0" * 255, "--driver=local-sync", "--trials=6"]
    mac.run(*program, *arm64_with_libraries, status=0)
    mac.run(*program, *arm64_with_libraries, "--chaos", status=1)
    assert "workgroups" in mac.report["lanes"][0]["findings"][0]["details"]["chaos"]


@pytest.mark.parametrize("sanitizer", ["asan", "tsan"])
def test_the_probe_proves_the_runtimes_sanitizer(mac, monkeypatch, sanitizer):
    """With this machine's libraries, as the sanitizers do not run under qemu."""
    for name, value in mac.environment.items():
        monkeypatch.setenv(name, value)
    ours = inserted.Libraries({name: locations.library(name) for name in inserted.NAMES})
    monkeypatch.setattr(inserted, "_build", lambda *_: ours)
    source = 'int main() { return puts("EXEC @main, with no expected_output") < 0; }'
    flag = {"asan": "-fsanitize=address", "tsan": "-fsanitize=thread"}[sanitizer]
    runtimes = {sanitizer: str(build(mac.folder, source, flag))}
    (program := mac.folder / "x.mlir").write_text("func.func @main() {\n  return\n}\n")
    options = api.SimulatorOptions(runtimes=runtimes, drivers=["vmvx"])

    def checked():
        (lane,) = api.ios(api.load(program), options=options).lanes
        assert lane.status == "pass", lane
        return lane.checked

    assert checked() == ["allocator", "runtime"]
    monkeypatch.setattr(inserted, "environment", lambda _: {})  # the loader leaves them out
    assert checked() == []
