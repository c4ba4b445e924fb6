// Correct if the slots are unique, as it promises. If they are not, the last workgroup wins.
func.func @main(%bins: tensor<256xi32>, %slots: tensor<256x1xi32>, %values: tensor<256xi32>) -> tensor<256xi32> {
  %written = "stablehlo.scatter"(%bins, %slots, %values) ({
  ^bb0(%old: tensor<i32>, %new: tensor<i32>):
    stablehlo.return %new : tensor<i32>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = true} : (tensor<256xi32>, tensor<256x1xi32>, tensor<256xi32>) -> tensor<256xi32>
  return %written : tensor<256xi32>
}
