"""Runs clang-tidy on every C++ file that can be compiled here, and names those that cannot."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind

ROOT = Path(__file__).resolve().parent.parent


def configure(tree: Path, definitions: dict[str, str]) -> set[Path]:
    """Returns the files that it would compile."""
    flags = [f"-D{name}={value}" for name, value in definitions.items()]
    argv = ["cmake", "-S", str(ROOT), "-B", str(tree), "-G", "Ninja", *flags]
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return {Path(e["file"]) for e in json.loads((tree / "compile_commands.json").read_text())}


def for_this_machine() -> dict[str, str]:
    definitions = {
        "CMAKE_UNITY_BUILD": "OFF",
        "IREEHARNESS_TESTS": "ON",
        "IREEHARNESS_EXTENSION": "ON",
        "Python_EXECUTABLE": sys.executable,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    if runtime := os.environ.get("IREEHARNESS_TEST_RUNTIME_PLAIN"):
        definitions["IREERuntime_DIR"] = str(next(Path(runtime).glob("lib*/cmake/IREE")))
    return definitions


def tidy(tree: Path, file: Path) -> bool:
    argv = ["clang-tidy", "--quiet", "--extra-arg=-Wno-unknown-warning-option", "-p", str(tree)]
    done = subprocess.run([*argv, str(file)], capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout, done.stderr)
    return done.returncode == 0


def main(folder: Path) -> int:
    ours = set((ROOT / "native").rglob("*.cpp")) | set((ROOT / "native").rglob("*.cc"))
    native = ours & configure(folder / "native", for_this_machine())
    jobs = [(folder / "native", file) for file in sorted(native)]
    if os.environ.get("IREEHARNESS_TEST_DARWIN_SDKS"):
        cross = {"CMAKE_TOOLCHAIN_FILE": str(ROOT / "tests" / "apple" / "cross.cmake")}
        for file in sorted(ours & configure(folder / "darwin", cross)):
            if file not in native or "__APPLE__" in file.read_text():
                jobs.append((folder / "darwin", file))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(lambda job: tidy(*job), jobs))
    tidied = {file for _, file in jobs}
    left = " ".join(str(file.relative_to(ROOT)) for file in sorted(ours - tidied))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files are clean.")
    print(f"Not tidied, as they need Apple's SDK or an IREE runtime: {left}")
    return 0 if clean and all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
