"""A compiler that gets one op wrong: it changes its copy of the program, and calls the real one.

The op is the one whose location holds a given text. It becomes a sibling where it has one, such as
a subtraction for an addition. Otherwise its result is doubled.
"""

import os
import shlex
import sys
import tempfile
from pathlib import Path

SIBLINGS = {
    "stablehlo.add": "stablehlo.subtract",
    "stablehlo.subtract": "stablehlo.add",
    "stablehlo.multiply": "stablehlo.add",
    "stablehlo.divide": "stablehlo.multiply",
    "stablehlo.maximum": "stablehlo.minimum",
    "stablehlo.sqrt": "stablehlo.abs",
    "stablehlo.rsqrt": "stablehlo.sqrt",
    "stablehlo.tanh": "stablehlo.logistic",
    "arith.addf": "arith.subf",
    "onnx.Add": "onnx.Sub",
    "onnx.Sub": "onnx.Add",
    "onnx.Div": "onnx.Mul",
    "onnx.Erf": "onnx.Tanh",
    "onnx.Sqrt": "onnx.Abs",
    "torch.aten.add.Tensor": "torch.aten.sub.Tensor",
}


def compiler(folder, mark, op):
    """Writes the script to give as --compiler. It changes each `op` whose location has `mark`."""
    from ireeharness.host import releases

    tools = [releases.get().tool(name) for name in ("iree-compile", "iree-lld")]
    words = shlex.join(map(str, [sys.executable, __file__, mark, op, tools[0]]))
    linker = shlex.quote(shlex.quote(str(tools[1])))
    script = Path(folder) / "iree-compile"
    script.write_text(f'#!/bin/sh\nIREE_LLVM_EMBEDDED_LINKER_PATH={linker} exec {words} "$@"\n')
    script.chmod(0o755)
    return script


def name_of(op):
    return op.attributes["name"].value if op.name == "torch.operator" else op.name


def walk(op):
    for region in op.regions:
        for block in region.blocks:
            for view in list(block.operations):
                yield view.operation
                yield from walk(view.operation)


def changed(text, mark, name):
    from iree.compiler import ir

    with ir.Context():
        module = ir.Module.parse(text)
        ops = [op for op in walk(module.operation) if name_of(op) == name]
        for op in [op for op in ops if mark in str(op.location)]:
            with ir.InsertionPoint.after(op), op.location:
                _change(ir, op, name)
        return module.operation.get_asm(enable_debug_info=True).replace('"-":', '"<stdin>":')


def _change(ir, op, name):
    def make(kind, operands):
        is_onnx = kind.startswith("onnx.")
        attributes = {"name": ir.StringAttr.get(kind)} if is_onnx else {}
        kind = "torch.operator" if is_onnx else kind
        return ir.Operation.create(kind, [op.results[0].type], operands, attributes)

    old = op.results[0]
    if name in SIBLINGS:
        old.replace_all_uses_with(make(SIBLINGS[name], list(op.operands)).result)
        op.erase()
    else:
        double = make("onnx.Add" if name.startswith("onnx.") else "stablehlo.add", [old, old])
        old.replace_all_uses_except(double.result, double)


if __name__ == "__main__":
    mark, name, real, *arguments = sys.argv[1:]
    if "-" in arguments:
        source = sys.stdin.buffer.read()
        if mark.encode() in source and name.encode() in source:
            source = changed(source, mark, name).encode()
        with tempfile.TemporaryFile() as file:
            file.write(source)
            file.seek(0)
            os.dup2(file.fileno(), 0)
    os.execv(real, [real, *arguments])
