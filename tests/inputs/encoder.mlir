!ids = !torch.vtensor<[?,?],si64>
!rows = !torch.vtensor<[?,?,4],f32>
func.func @main(%tokens: !ids, %mask: !ids, %table: !torch.vtensor<[5,4],f32>) -> !rows {
  %batch = torch.symbolic_int "s0" {min_val = 2, max_val = 64} : !torch.int
  %half = torch.symbolic_int "s1" {min_val = 2, max_val = 3} : !torch.int
  torch.bind_symbolic_shape %tokens, [%batch, %half], affine_map<()[s0, s1] -> (s0, s1 * 2)> : !ids
  torch.bind_symbolic_shape %mask, [%batch, %half], affine_map<()[s0, s1] -> (s0, s1 * 2)> : !ids
  %last = torch.constant.int -1
  %no = torch.constant.bool false
  %copy = func.call @same(%tokens) : (!ids) -> !ids
  %rows = torch.aten.embedding %table, %copy, %last, %no, %no : !torch.vtensor<[5,4],f32>, !ids, !torch.int, !torch.bool, !torch.bool -> !rows
  %column = torch.aten.unsqueeze %mask, %last : !ids, !torch.int -> !torch.vtensor<[?,?,1],si64>
  %kept = torch.aten.mul.Tensor %rows, %column : !rows, !torch.vtensor<[?,?,1],si64> -> !rows
  return %kept : !rows
}
func.func private @same(%x: !ids) -> !ids {
  return %x : !ids
}
