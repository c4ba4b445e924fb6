import pytest

from ireeharness.diagnostics.frames import dispatch_of, identity, significant, site_of
from ireeharness.results import Frame

OLD_WORKER = ["iree_task_dispatch_shard_execute", "iree_task_worker_main", "start_thread"]
NEW_WORKER = ["iree_hal_task_queue_compute_process_drain", "iree_task_worker_thread_entry"]
NOWHERE = Frame(offset=0x7F00_0000_1000)
STRIPPED = Frame(module="/lib/iree/_runtime.cpython-311-x86_64-linux-gnu.so", offset=0x1234)


def stack(*frames):
    return [Frame(function=frame) if isinstance(frame, str) else frame for frame in frames]


@pytest.mark.parametrize(
    ("site", "frames"),
    [
        ("kernel", ["main_dispatch_3_matmul_4x4_f32", "iree_hal_cmd_dispatch_tile", *OLD_WORKER]),
        ("kernel", ["__asan_memcpy", "iree_uk_mmt4d", "main_dispatch_3", *NEW_WORKER]),
        ("kernel", ["_encoding_0_encode_4x4xf32", *NEW_WORKER]),
        ("kernel", [Frame(module="/tmp/iree_dylib_a1B2c3_mem_.so", offset=16), *NEW_WORKER]),
        ("kernel", [NOWHERE, "iree_elf_call_i_ppp", *OLD_WORKER]),
        ("kernel", [NOWHERE, "iree_hal_cmd_execute_dispatch_tiles", *NEW_WORKER]),
        ("kernel", [NOWHERE, STRIPPED]),
        ("scheduler", OLD_WORKER),
        ("scheduler", NEW_WORKER),
        ("scheduler", ["raise", "abort", "__assert_fail", "iree_task_queue_pop_front"]),
        ("scheduler", ["iree_atomic_slist_pop", "iree_slim_mutex_lock", *OLD_WORKER]),
        ("scheduler", ["iree_hal_cmd_block_processor_drain", *NEW_WORKER]),
        ("scheduler", [Frame(offset=0), *OLD_WORKER]),
        ("scheduler", ["memcpy", "iree_task_topology_initialize"]),
        ("runtime", ["iree_hal_cmd_block_processor_drain", "iree_hal_sync_device_queue_execute"]),
        ("runtime", ["iree_vm_bytecode_dispatch", *NEW_WORKER]),
        ("runtime", ["iree_uk_x32b_addf_2d", "iree_vm_native_module_issue_call", *OLD_WORKER]),
        ("runtime", ["__memmove_avx", "iree_hal_cmd_block_processor_drain", *NEW_WORKER]),
        ("runtime", ["iree_hal_cmd_fill_tile", *OLD_WORKER]),
        ("runtime", ["iree_hal_buffer_release", *NEW_WORKER]),
        ("runtime", [STRIPPED]),
        ("runtime", ["__flatbuffers_uoffset_read_from_pe", "iree_vm_bytecode_module_create"]),
        ("runtime", ["flatbuffers_string_len", "__flatcc_copy_word", "iree_vm_context_create"]),
        ("runtime", [Frame(function="verify", source="third_party/flatcc/src/verifier.c:9")]),
        ("compiler", ["flatbuffers_vec_len", "mlir::iree_compiler::serialize()"]),
        ("program", ["__flatbuffers_uoffset_read_from_pe", "load_inputs", "main"]),
        ("compiler", ["SignalHandler(int)", "(anonymous namespace)::fold()", "mlir::Pass::run()"]),
        ("compiler", [Frame(module="libIREECompiler.so", offset=8)]),
        ("program", ["free", "load_inputs", "main"]),
        ("unknown", [NOWHERE]),
        ("unknown", ["abort", "_PyEval_EvalFrameDefault"]),
        ("unknown", []),
    ],
)
def test_the_top_frames_decide_the_site(site, frames):
    assert site_of(stack(*frames)) == site


def test_the_messengers_of_a_fault_do_not_matter():
    frames = stack(
        "print_my_stack",
        "__restore_rt",
        "__tsan_write8",
        Frame(module="/cache/libireeharness_probe.so", offset=8),
        Frame(function="qsort_r", module="/lib/libc.so.6"),
        Frame(function="iree_vm_invoke", module="/cache/ireeharness/iree-run-module"),
        Frame(function="cfunction_call", source="Objects/methodobject.c:542"),
        Frame(module="/usr/bin/python3.11", offset=8),
    )
    assert [frame.function for frame in significant(frames)] == ["iree_vm_invoke"]


def test_a_kernels_identity_does_not_depend_on_the_driver():
    on_task = stack("iree_uk_mmt4d", "main_dispatch_3", *NEW_WORKER)
    on_sync = stack("main_dispatch_3", "iree_hal_sync_device_queue_dispatch")
    assert identity(on_task) == identity(on_sync) == dispatch_of(on_task) == "main_dispatch_3"
    assert dispatch_of(stack("iree_vm_bytecode_dispatch", *NEW_WORKER)) is None


def test_identity_drops_what_compilers_add_to_a_name():
    assert identity(stack("pop.isra.0", "Pool::take(int) const")) == "pop < Pool::take"
