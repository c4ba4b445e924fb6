from pathlib import Path

import pytest

from ireeharness.host.releases import KNOWN

PROGRAM = """
func.func @main(%x: tensor<2x3xf32>, %y: tensor<2x3xi32>) -> (tensor<2x3xf32>, tensor<2x3xi32>) {
  %a = stablehlo.multiply %x, %x : tensor<2x3xf32>
  %b = stablehlo.add %y, %y : tensor<2x3xi32>
  return %a, %b : tensor<2x3xf32>, tensor<2x3xi32>
}
"""


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize("version", KNOWN)
def test_every_release_runs_on_every_driver(cli, tmp_path, version):
    Path(tmp_path, "p.mlir").write_text(PROGRAM)
    values = ["--input=2x3xf32=1.5", "--input=2x3xi32=1,2,3,4,5,6"]
    values += ["--expected-output=2x3xf32=2.25", "--expected-output=2x3xi32=2,4,6,8,10,12"]
    ran = cli("matrix", "p.mlir", *values, f"--iree={version}", "--sanitizer=plain", "--workers=2")
    assert [lane["status"] for lane in ran.report["lanes"]] == ["pass"] * 3, ran.text
