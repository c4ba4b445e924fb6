module {
  util.global private mutable @count = dense<0.0> : tensor<f32>
  func.func @bump(%by: tensor<f32>) -> tensor<f32> {
    %old = util.global.load @count : tensor<f32>
    %new = arith.addf %old, %by : tensor<f32>
    util.global.store %new, @count : tensor<f32>
    return %new : tensor<f32>
  }
  func.func @double(%x: tensor<2xf32>) -> tensor<2xf32> {
    %y = arith.addf %x, %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }
  func.func @add(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
    %sum = arith.addf %a, %b : tensor<2xf32>
    return %sum : tensor<2xf32>
  }
}
