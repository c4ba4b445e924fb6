util.global private mutable @total = dense<0.0> : tensor<4xf32>
util.global private @weights = #flow.parameter.named<"model"::"w"> : tensor<4xf32>

func.func @add(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %sum = arith.addf %x, %y : tensor<4xf32>
  return %sum : tensor<4xf32>
}

func.func @accumulate(%x: tensor<4xf32>, %scale: f32, %n: i32) -> (tensor<4xf32>, i32) {
  %total = util.global.load @total : tensor<4xf32>
  %weights = util.global.load @weights : tensor<4xf32>
  %empty = tensor.empty() : tensor<4xf32>
  %scales = linalg.fill ins(%scale : f32) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  %scaled = arith.mulf %x, %scales : tensor<4xf32>
  %weighted = arith.mulf %scaled, %weights : tensor<4xf32>
  %new = arith.addf %total, %weighted : tensor<4xf32>
  util.global.store %new, @total : tensor<4xf32>
  return %new, %n : tensor<4xf32>, i32
}

func.func @pick(%x: tensor<?xf32>, %i: index) -> tensor<f32> {
  %empty = tensor.empty() : tensor<f32>
  %y = linalg.generic {indexing_maps = [affine_map<() -> ()>], iterator_types = []}
      outs(%empty : tensor<f32>) {
  ^bb0(%out: f32):
    %far = arith.constant 20 : index
    %at = arith.shli %i, %far : index
    %element = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<f32>
  return %y : tensor<f32>
}
