"""Runs IREE's ONNX importer, and writes what `frontends/onnx_file.py` keeps in the cache."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from iree.compiler import ir
from iree.compiler.extras import onnx_importer

from ireeharness.errors import CannotTest
from ireeharness.frontends.onnx_import import prepare, record, weights
from ireeharness.reference.onnx_child import model_file


def convert(path: Path, folder: Path, with_data: bool) -> None:
    """Without `with_data`, a model that has data files only gets those listed."""
    model = model_file.load(path)
    external = filter(model_file.is_external, model_file.tensors(model))
    found = record.Imported(data_files=sorted(set(map(model_file.data_file, external))))
    if with_data or not found.data_files:
        found.graph = str(model.graph.name)
        is_plain = re.fullmatch(r"[A-Za-z][\w-]{0,99}", found.graph, re.ASCII)
        found.function = model.graph.name = found.graph if is_plain else "main"
        taken = weights.take_out(model, path.parent)
        model, found.notes = prepare.prepared(model, path)
        inputs = model.graph.input[: len(model.graph.input) - len(taken)]
        try:
            _describe(found, inputs, model.graph.output, path)
        except prepare.Unpassable as error:
            found.unpassable = error.cause
        (folder / record.PROGRAM).write_text(_mlir(model, list(taken), path), encoding="utf-8")
        if taken:
            weights.save(taken, folder / record.WEIGHTS)
    (folder / record.RECORD).write_bytes(msgspec.json.encode(found))


def _describe(found: record.Imported, inputs: Any, outputs: Any, path: Path) -> None:
    found.signature = tuple(prepare.argument(value, path) for value in inputs)
    results = [prepare.argument(value, path) for value in outputs]
    found.result_names = tuple(result.name for result in results)
    if any(each.dtype == "f64" for each in (*found.signature, *results)):
        found.notes.append(
            f"{path.name} takes or gives f64, which IREE narrows to f32 inside it unless it "
            "has --compile-flag=--iree-input-demote-f64-to-f32=false."
        )


def _mlir(model: Any, keys: Sequence[str], path: Path) -> str:
    for graph in model_file.graphs(model.graph):
        for node in graph.node:
            node.name = node.doc_string  # which the importer makes the op's location
    try:
        with ir.Context() as context, ir.Location.unknown(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            info = onnx_importer.ModelInfo(model)
            module = info.create_module(context).operation
            onnx_importer.NodeImporter.define_function(info.main_graph, module).import_all()
            _load_from_parameters(module, model.graph.name, keys)
            module.verify()
            return str(module.get_asm(enable_debug_info=True, assume_verified=True))
    except (MemoryError, OSError):
        raise
    except Exception as error:  # the importer lets assertions and key errors out too
        raise CannotTest(
            f"IREE's importer cannot import {path.name}: "
            f"{model_file.brief(error) or type(error).__name__}",
            "If onnxruntime runs the model, report that to IREE.",
        ) from error


def _load_from_parameters(module: Any, name: str, keys: Sequence[str]) -> None:
    """Turns the function's last arguments into globals that hold the parameters of these keys."""
    function = ir.SymbolTable(module)[name]
    block = function.regions[0].blocks[0]
    count, first = len(block.arguments) - len(keys), block.operations[0]
    for key, argument in zip(keys, list(block.arguments)[count:], strict=True):
        sizes, element = str(argument.type).removeprefix("!torch.vtensor<[")[:-1].split("],")
        kind = f"tensor<{sizes.replace(',', 'x')}x{re.sub('^[su]i', 'i', element)}>"
        symbol = f"{record.SCOPE}.{key}"
        value = f'#stream.parameter.named<"{record.SCOPE}"::"{key}"> : {kind}'
        attributes = {
            "sym_name": ir.StringAttr.get(symbol),
            "sym_visibility": ir.StringAttr.get("private"),
            "type": ir.TypeAttr.get(ir.Type.parse(kind)),
            "initial_value": ir.Attribute.parse(value),
        }
        ir.Operation.create("util.global", attributes=attributes, ip=ir.InsertionPoint(function))
        with ir.InsertionPoint(first):
            named = {"global": ir.FlatSymbolRefAttr.get(symbol)}
            load = ir.Operation.create("util.global.load", [ir.Type.parse(kind)], [], named)
            cast = ir.Operation.create(
                "torch_c.from_builtin_tensor", [argument.type], [load.result]
            )
        argument.replace_all_uses_with(cast.result)
    for index in reversed(range(count, count + len(keys))):
        block.erase_argument(index)
    old = function.attributes["function_type"].value
    new = ir.FunctionType.get(old.inputs[:count], old.results)
    function.attributes["function_type"] = ir.TypeAttr.get(new)
