"""Reads a stack: which frames matter, and whose code they are. Frames come innermost first."""

import re
from collections.abc import Iterable, Sequence

from ireeharness.results import Frame, Site

# Enough to tell two faults in one helper apart, and few enough that the same fault, reached from
# two callers further out, stays one.
_IDENTITY_DEPTH = 3

# An address in the first page is a call through a null pointer, not code that was loaded by hand.
_FIRST_PAGE = 4096

_SIGNAL_RETURN = re.compile(r"__restore_rt|_sigtramp|__kernel_rt_sigreturn|<signal handler called>")
# Darwin's own libraries have no files to take names from. That one holds little else.
_BULK_MEMORY = re.compile(r"(?:^|_)(?:mem(?:cpy|move|set)|bzero)|^libsystem_platform\.")
_NOISE_FUNCTION = re.compile(
    r"""_*(?:asan|tsan|lsan|ubsan|msan|sanitizer|interceptor|interception)(?:_|::)
    |_*ireeharness|_ZN\d+(?:ireeharness|__[a-z]+san|__sanitizer|nanobind)|_ZN?K?St
    |_?Py[A-Z_]|pymain_|(?:nanobind|pybind11|std|__gnu_cxx|__cxxabiv1)::|operator\ (?:new|delete)
    |__(?:GI|libc|pthread|futex|lll|assert|cxa|stack_chk|fortify|ulock|psynch|semwait)_|_Unwind_
    |_*pthread_|_platform_|_dl_|_int_(?:malloc|free)|__(?:mem|str)[a-z]+_|_*clone3?$
    |_*(?:abort|raise|gsignal|kill|syscall|start|start_thread|thread_start|malloc|calloc|realloc|free
       |malloc_printerr|posix_memalign|aligned_alloc|mmap|munmap|mem(?:cpy|move|set|cmp)|bzero
       |str(?:len|n?cpy|n?cmp|dup)|(?:clock_)?nanosleep|u?sleep|sched_yield|p?poll|epoll_wait)$
    |llvm::(?:sys::(?:PrintStackTrace|RunSignalHandlers)|report_fatal_error|llvm_unreachable)
    |SignalHandler\b""",
    re.VERBOSE,
)
_NOISE_MODULE = re.compile(
    r"""lib(?:[atl]|ub|hwa)san\b|libclang_rt\.|libireeharness_|
    (?:lib)?[Pp]ython[\d.]*(?:\.so|\.dylib|$)
    |lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi|ffi|unwind|dyld|objc)[.-]|_ctypes\.
    |ld-(?:linux|musl)|linux-vdso|\[vdso\]|libsystem_|libdispatch\.|dyld(?:_sim)?$""",
    re.VERBOSE,
)
_NOISE_SOURCE = re.compile(
    r"libsanitizer/|compiler-rt/|sanitizer_common|\b[at]san_\w+\.(?:cpp|inc)|sysdeps/|\bnptl/"
    r"|\bcsu/|\bmalloc/malloc\.c|(?:^|/)(?:Objects|Python|Modules|Include)/[\w/]+\.[ch]:"
)

_DISPATCH = re.compile(r"[\w$.-]*_(?:dispatch|encoding)_\d+(?:_[\w$]*)?")
_KERNEL_MODULE = re.compile(r"iree_dylib|_dispatch_\d+|_linked(?:_llvm_cpu)?[_.]")
_CALLS_KERNELS = re.compile(
    r"iree_elf_call_|iree_hal_(?!vmvx)\w+_executable_issue_(?:call|dispatch_inline)"
    r"|iree_hal_(?:task_)?cmd_(?:execute_)?dispatch_tile"
)
# Every layer uses these, so their caller decides.
_SHARED = re.compile(
    r"iree_(?:atomic|slim_mutex|mutex|notification|futex|wait|thread|arena|allocator|status|abort"
    r"|make_status|math|host|processor|uk)(?:_|$)"
)
# So it does for the libraries that IREE is built with, and for the C compiler's intrinsics.
_LIBRARY_FUNCTION = re.compile(r"_*flatbuffers_|__flatcc_|cpuinfo_|_+tracy_|tracy::|_mm\d*_")
_LIBRARY_SOURCE = re.compile(r"third_party/(?:flatcc|cpuinfo|tracy|musl|printf)/")
_TASK_SYSTEM = re.compile(r"iree_task_")
_TASK_DRIVER = re.compile(r"iree_hal_(?:local_)?task_")
# Walks a command buffer for local-sync and local-task alike.
_COMMAND_PROCESSOR = re.compile(r"iree_hal_cmd_")
_TRANSFER = re.compile(r"_(?:cmd|execute|drain)_(?:fill|copy|update|read|write)")
_RUNTIME_FUNCTION = re.compile(r"iree(?:_|::)|_ZN4iree|flatcc_")
_RUNTIME_MODULE = re.compile(r"_runtime\.|iree-(?:run|benchmark|check)-|libiree")
_COMPILER_FUNCTION = re.compile(r"(?:\w+ )?(?:mlir|llvm|lld)::|_ZNK?4(?:mlir|llvm)|ireeCompiler")
_COMPILER_MODULE = re.compile(r"libIREECompiler|iree-(?:compile|opt|lld)$")


def significant(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """The frames that matter: none of a signal handler, a sanitizer, libc, Python or this tool."""
    return tuple(frame for frame in _interrupted(frames) if not is_noise(frame))


def is_noise(frame: Frame) -> bool:
    """Whether the frame is only the messenger of a fault, or the scaffolding around a program."""
    function = frame.function or ""
    if _RUNTIME_FUNCTION.match(function) or _dispatch(frame):
        return False
    return bool(
        _NOISE_FUNCTION.match(function)
        or _SIGNAL_RETURN.match(function)
        or _NOISE_MODULE.match(_module(frame))
        or _NOISE_SOURCE.search(frame.source or "")
    )


def is_helper(frame: Frame) -> bool:
    """Whether every layer uses the function, as it does locks and atomic operations."""
    return bool(_SHARED.match(frame.function or ""))


def identity(frames: Iterable[Frame]) -> str:
    """The part of a signature that a stack gives, such as `pop < pump < worker_main`.

    It ends at a kernel, so that a kernel's fault is the same whichever driver called it.
    """
    kept = significant(frames)
    names: list[str] = []
    for frame in [f for f in kept if not is_helper(f)] or kept:
        if (name := _stable_name(frame)) and name not in names:  # recursion counts once
            names.append(name)
        if len(names) == _IDENTITY_DEPTH or _is_kernel(frame):
            break
    return " < ".join(names)


def dispatch_of(frames: Iterable[Frame]) -> str | None:
    """The name of the generated kernel on the stack, if there is one and it has a symbol."""
    return next(filter(None, map(_dispatch, frames)), None)


def site_of(frames: Iterable[Frame]) -> Site:
    """Whose code was running. The top frames decide, as every worker's stack ends in the scheduler.

    A stripped runtime gives `runtime`: only names can tell its scheduler from the rest of it.
    """
    stack = _interrupted(frames)
    kept = [frame for frame in significant(stack) if not is_null(frame)]
    for index, frame in enumerate(kept):
        callers = kept[index + 1 :]
        if _is_kernel(frame) or _entered_as_kernel(frame, callers):
            return "kernel"
        if _is_anonymous(frame) or is_helper(frame) or _in_library(frame):
            continue
        callees = stack[: stack.index(frame)]
        return _owner(frame, callees, callers)
    return "runtime" if any(frame.function for frame in kept) else "unknown"


def _owner(frame: Frame, callees: Sequence[Frame], callers: Sequence[Frame]) -> Site:
    function = frame.function or ""
    if _TASK_SYSTEM.match(function):
        return "scheduler"
    on_worker = any(_TASK_SYSTEM.match(caller.function or "") for caller in callers)
    if _TASK_DRIVER.match(function) or (on_worker and _COMMAND_PROCESSOR.match(function)):
        # A transfer command is work that the scheduler was handed. It is often inlined into it.
        copying = any(_BULK_MEMORY.search(callee.function or _module(callee)) for callee in callees)
        return "runtime" if copying or _TRANSFER.search(function) else "scheduler"
    if any(map(_is_compiler, (frame, *callers))):  # it has static functions of every name
        return "compiler"
    if _RUNTIME_FUNCTION.match(function) or _RUNTIME_MODULE.match(_module(frame)):
        return "runtime"
    if "runtime/src/iree/" in (frame.source or ""):
        return "runtime"
    return "program" if function else "unknown"


def _entered_as_kernel(frame: Frame, callers: Sequence[Frame]) -> bool:
    """Whether code without a name is a kernel, as an embedded ELF's is: it lies in no module."""
    if frame.function or _RUNTIME_MODULE.match(_module(frame)):
        return False
    caller = next((caller for caller in callers if not _is_anonymous(caller)), None)
    if caller is None:
        return False
    if caller.function:
        return bool(_CALLS_KERNELS.match(caller.function))
    return _is_anonymous(frame) and bool(_RUNTIME_MODULE.match(_module(caller)))


def _interrupted(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    """The stack as it was when a signal arrived, without the handler that printed it."""
    stack = tuple(frames)
    returns = [i for i, frame in enumerate(stack) if _SIGNAL_RETURN.match(frame.function or "")]
    return stack[returns[-1] + 1 :] if returns else stack


def _stable_name(frame: Frame) -> str | None:
    if frame.function:
        # Arguments and the suffixes of clones (`.isra.0`) depend on the compiler and symbolizer.
        name = frame.function.replace("(anonymous namespace)::", "")
        return _dispatch(frame) or re.split(r"(?<!operator)\(|\.(?=[a-z_]+\b)", name)[0].strip()
    if frame.module and frame.offset is not None:
        return f"{_module(frame)}+{frame.offset:#x}"
    return _module(frame) or None


def _dispatch(frame: Frame) -> str | None:
    function = frame.function or ""
    match = _DISPATCH.match(function)
    return match[0] if match and not function.startswith("iree_hal_") else None


def _is_kernel(frame: Frame) -> bool:
    return bool(_dispatch(frame) or _KERNEL_MODULE.search(_module(frame)))


def _is_compiler(frame: Frame) -> bool:
    named = _COMPILER_FUNCTION.match(frame.function or "")
    return bool(named or _COMPILER_MODULE.match(_module(frame)))


def _in_library(frame: Frame) -> bool:
    named = _LIBRARY_FUNCTION.match(frame.function or "")
    return bool(named or _LIBRARY_SOURCE.search(frame.source or ""))


def _is_anonymous(frame: Frame) -> bool:
    return not frame.function and not frame.module


def is_null(frame: Frame) -> bool:
    """Whether the frame is a call through a null pointer, or where an unwinder lost its way."""
    return _is_anonymous(frame) and frame.offset is not None and frame.offset < _FIRST_PAGE


def _module(frame: Frame) -> str:
    return (frame.module or "").rpartition("/")[2]
