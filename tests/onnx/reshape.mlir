func.func @main(%x: !torch.vtensor<[6],f32>, %shape: !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,?],f32> attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.Reshape"(%x, %shape) : (!torch.vtensor<[6],f32>, !torch.vtensor<[2],si64>) -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}
