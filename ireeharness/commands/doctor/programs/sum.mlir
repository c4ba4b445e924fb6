// `miscomputed` stands for what a faulty compiler could make of `sum`.
func.func @sum(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %sum = stablehlo.add %a, %b : tensor<4xi32>
  return %sum : tensor<4xi32>
}
func.func @miscomputed(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %sum = stablehlo.subtract %a, %b : tensor<4xi32>
  return %sum : tensor<4xi32>
}
