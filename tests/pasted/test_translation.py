import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireeharness.cli import pasted
from ireeharness.errors import UsageError

VALUED = ["--input", "--expected-output", "--function", "--driver", "--workers", "--iree", "--text"]
OPTIONS = dict.fromkeys([*VALUED, "--compile-flag", "--run-flag"], True) | {"--no-probe": False}
RUN = pasted.Command(OPTIONS | {"--output": True}, 64, writes_results=True)
BUNDLE = pasted.Command(OPTIONS | {"-o": True, "--output": True}, 64)
GENERIC = "--compile-flag=--iree-llvmcpu-target-cpu=generic"
BOTH = ["--module=m.mlir", "--compile-flag=--iree-opt-level=O2", GENERIC, "--input=2xf32=1 -inf"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ours(line, command=RUN):
    arguments = pasted.translate(shlex.split(line), command).arguments
    assert pasted.translate(arguments, command).arguments == arguments
    return arguments


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-function main --expected_output 3", "--function=main --expected-output=3"),
        ("--entry_function=f --module_file=m.vmfb", "--module=m.vmfb --function=f"),
        ("--task_topology_group_count 3", "--workers=3"),
        ("--task_topology_group_count=0", "--run-flag=--task_topology_group_count=0"),
        ("--executable_plugin p.so", "--run-flag=--executable_plugin=p.so"),
        ("--print_statistics m.mlir", "m.mlir --run-flag=--print_statistics"),
        ("--mlir-timing m.mlir", "m.mlir --compile-flag=--mlir-timing"),
        ("-iree-input-type auto", "--compile-flag=--iree-input-type=auto"),
        ("-O3", "--compile-flag=--iree-opt-level=O3"),
        ("--enable-misched=0", "--compile-flag=--enable-misched=0"),
        ("--device=a --device b", "--driver=a --run-flag=--device=b"),
        ("--compile-flag -O3 --text ';'", "--compile-flag=-O3 '--text=;'"),
        ("--expected_rtol=1 --tolerance 2", "--tolerance=2"),
        ("iree-run-module m.vmfb '>' --input=1", "--module=m.vmfb --input=1"),
        ("--typo_of_ours=1", "--typo_of_ours=1"),
        ("--iree=3.0.0 --once_known=1", "--iree=3.0.0 --run-flag=--once_known=1"),
        ("iree-benchmark-module m.vmfb --benchmark_min_time=2x --batch_size 1", "--module=m.vmfb"),
        ("iree-check-module m.vmfb --gtest_filter=a", "--module=m.vmfb --function=*"),
        (
            "iree-run-mlir --Xcompiler,--mlir-timing m.mlir",
            f"m.mlir --compile-flag=--mlir-timing {GENERIC}",
        ),
    ],
)
def test_spellings_of_flags(line, expected):
    assert ours(line) == shlex.split(expected)


@pytest.mark.parametrize(
    ("line", "generic"),
    [
        ("../build/tools/iree-compile m.mlir", True),
        ("m.mlir -o m.vmfb", True),
        ("m.mlir --iree-hal-target-device=local", True),
        ("iree-compile m.mlir --iree-llvmcpu-target-cpu=host", False),
        ("iree-compile m.mlir --iree-llvmcpu-target-cpu-features=+avx2", False),
        ("m.mlir --iree-opt-level=O2", False),
        ("m.mlir --compile-flag=--iree-hal-target-device=local", False),
    ],
)
def test_a_compile_line_without_a_cpu_means_a_generic_one(line, generic):
    assert (GENERIC in ours(line)) == generic


@pytest.mark.parametrize(
    "text",
    [
        "iree-compile m.mlir -O2 -o m.vmfb && "
        "iree-run-module --module=./m.vmfb --input='2xf32=1 -inf'",
        "bazel run //tools:iree-compile -- m.mlir -O2 | "
        'iree-run-module --module=- --input="2xf32=1 -inf" > log 2>&1',
        "#!/bin/sh\nset -e #no\n# it's two lines\n"
        "iree-compile m.mlir \\\n  -O2 \\\n > m.vmfb  # the first\n"
        "iree-run-module --module=m.vmfb\n  --input '2xf32=1 -inf'\n",
        "```\r\n$ iree-compile.exe m.mlir ^\r\n -O2 -o m.vmfb\r\nwarning: it isn't tuned\r\n"
        "$ iree-run-module --module=m.vmfb \\\r\n '--input=2xf32=1 -inf'\r\nEXEC @main\r\n```",
        "(venv) me@box:~/x$ time iree-compile m.mlir -O2 \\\n> -o m.vmfb\nreal 0m1s\n"
        "iree-run-module --module=m.vmfb\n  --input=\u201c2xf32=1 -inf\u201d\n",
        'M=m; FLAGS="-O2 -o $M.vmfb"\nRUN=(iree-run-module "--input=${X:-2xf32=1 -inf}")\n'
        "CC=../iree-compile\n$CC - < $M.mlir $FLAGS || exit 1\n"
        '"${RUN[@]}" --module=$(pwd)/${M}.vmfb "$@" | tee log',
        "PS C:\\x> .\\tools\\iree-compile.exe m.mlir `\n>> -O2 -o out\\m.vmfb\n"
        "`iree-run-module --module=out\\m.vmfb --input=2xf32=1\\ -inf`",
    ],
)
def test_a_compile_line_and_a_run_line_together(tmp_path, text):
    (tmp_path / "repro.sh").write_text(text)
    for line in (shlex.quote(text), "repro.sh", "--flagfile repro.sh", "@repro.sh"):
        assert ours(line) == BOTH


@pytest.mark.parametrize("between", ["", "'&&'", "';'", "'\\'"])
def test_the_two_lines_as_arguments(between):
    run = "iree-run-module --module m.vmfb ' --input=2xf32=1 -inf'"
    assert ours(f"iree-compile -O2 m.mlir -o m.vmfb {between} {run}") == BOTH


def test_what_a_script_does_besides_is_named():
    script = "python make_inputs.py\nexport A=1\nB=2 taskset -c 0 iree-run-module m.vmfb"
    translated = pasted.translate([script], RUN)
    assert translated.arguments == ["--module=m.vmfb"]
    assert translated.notes == [
        "Only IREE's tools were run, and not `python`, `export A=1`, `B=2 taskset -c 0`."
    ]


def test_flag_files(tmp_path):
    (tmp_path / "outer").write_text(
        '# note\r\n--input="2xf32=1 2" --input=2xf32=3 -inf -function f\r\n--flagfile inner\r\n'
    )
    (tmp_path / "inner").write_text("// another\n--module=my -model.vmfb \\\n", "utf-16")
    assert ours("--flagfile=outer") == [
        "--module=my -model.vmfb",
        "--input=2xf32=1 2",
        "--input=2xf32=3 -inf",
        "--function=f",
    ]


def test_an_output_belongs_to_the_tool_whose_line_it_is_on():
    line = "iree-compile m.mlir -o m.vmfb iree-run-module --module=m.vmfb --output=@y.npy -o b.zip"
    translated = pasted.translate(line.split(), BUNDLE)
    assert translated.arguments == ["--module=m.mlir", GENERIC, "--output=b.zip"]
    assert translated.notes == ["--output=@y.npy was left out: only `run` writes results."]
    assert ours("m.mlir --output=@y.npy") == ["m.mlir", "--output=@y.npy"]


@pytest.mark.parametrize(
    ("line", "file", "cause"),
    [
        ("--flagfile=f", "# nothing\n", "has no flag, and no program is named"),
        ("--flagfile=f", "--flagfile=./f", "names itself"),
        ("--flagfile=f", "cd model\niree-compile m.mlir", "changes the folder"),
        ("--flagfile=f", "iree-compile 'm.mlir", "a quote that is not closed"),
        ("--flagfile=f", "cat > m.mlir <<E\nE\niree-compile m.mlir", "a here-document"),
        ("--flagfile=f", "echo iree-compile m.mlir", "no program is named"),
        ("m.mlir --input=2xf32=1 2", "", "Put quotes around"),
        ("a.mlir b.mlir", "", "one workload"),
        ("--flagfile", "", "needs a value"),
        ("iree-compile -O3", "", "no program is named"),
        ("m.mlir --list_drivers", "", "runs nothing"),
        ("iree-compile m.mlir -o m.vmfb iree-run-module --module=f", "", "the run line loads f"),
        ("iree-run-module a.vmfb iree-run-module b.vmfb", "", "Two of the pasted commands"),
        ("iree-compile a.mlir -O1 iree-compile b.mlir -O2", "", "different flags"),
    ],
)
def test_what_cannot_be_meant_names_the_cause(tmp_path, line, file, cause):
    (tmp_path / "f").write_text(file)
    with pytest.raises(UsageError, match=cause):
        ours(line)


PIECES = ["iree-compile", "iree-run-module", "m.mlir", "-o", "m.vmfb", "--module", "--input", "-O1"]


@given(st.lists(st.sampled_from([*PIECES, *"=\n\\\"'#$|&;><(){}-   "]), max_size=14).map("".join))
def test_any_text_gives_arguments_that_translate_to_themselves_or_a_usage_error(text):
    try:
        once = pasted.translate([f"iree-compile m.mlir {text}"], RUN).arguments
    except UsageError as error:
        assert error.next_step  # noqa: PT017
    else:
        assert sorted(pasted.translate(once, RUN).arguments) == sorted(once)
