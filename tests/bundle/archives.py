"""Makes bundles by hand, as a stranger could."""

import hashlib
import json
import zipfile

import tomli_w

from ireeharness.host import releases

PROGRAM = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }\n"


def contents(workload=None, settings=None, manifest=None, inputs=("2xf32=1",)):
    described = {
        "version": 1,
        "workload": "identity.mlir",
        "settings": {"iree": releases.installed_version(), **(settings or {})},
        "seed": 0,
        "finding": None,
        "trials": 1,
        "failures": 1,
        **(manifest or {}),
    }
    calls = [{"function": "main", "inputs": list(inputs)}]
    return {
        "manifest.json": json.dumps(described),
        "workload.toml": tomli_w.dumps(
            {"program": "program.mlir", "calls": calls, **(workload or {})}
        ),
        "program.mlir": PROGRAM,
    }


def write(path, files, after=None, entries=()):
    """`after` changes files once the checksums are made; `entries` go in as they are."""
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {**files, "SHA256SUMS": sums, **(after or {})}.items():
            if data is not None:
                archive.writestr(f"case/{name}", data)
        for entry, data in entries:
            archive.writestr(entry, data)
    return path


def read(path):
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
