// Each function named `bad_*` has one check that fails, on the line marked with its name.
util.global private mutable @counter = 0 : i32

func.func private @count() -> i32 {
  %one = arith.constant 1 : i32
  %old = util.global.load @counter : i32
  %new = arith.addi %old, %one : i32
  util.global.store %new, @counter : i32
  return %old : i32
}

func.func @starts_from_zero() {
  %old = func.call @count() : () -> i32
  check.expect_false(%old) : i32
  return
}

func.func @"starts from zero too"(
) {
  %old = func.call @count() : () -> i32
  check.expect_false(%old) : i32
  return
}

func.func @needs_input(%x: i32) {
  check.expect_true(%x) : i32
  return
}

func.func @good() {
  %x = util.unfoldable_constant dense<[-1.0, 2.0]> : tensor<2xf32>
  %y = stablehlo.abs %x : tensor<2xf32>
  check.expect_almost_eq_const(%y, dense<[1.0, 2.1]> : tensor<2xf32>, atol 0.2) : tensor<2xf32>
  check.expect_eq_const(%y, dense<[1.0, 2.0]> : tensor<2xf32>) : tensor<2xf32>
  return
}

func.func @bad_second_of_three() {
  %x = util.unfoldable_constant dense<[[1, -2], [3, 4]]> : tensor<2x2xi32>
  %y = stablehlo.abs %x : tensor<2x2xi32>
  check.expect_eq_const(%y, dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>) : tensor<2x2xi32>
  check.expect_eq(%x, %y) : tensor<2x2xi32>  // bad_second_of_three
  check.expect_all_true(%y) : tensor<2x2xi32>
  return
}

func.func @bad_all_true() {
  %x = util.unfoldable_constant dense<[1, 1, 0]> : tensor<3xi32>
  check.expect_all_true(%x) : tensor<3xi32>  // bad_all_true
  return
}

func.func @bad_in_a_loop() {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = util.unfoldable_constant 3 : index
  scf.for %i = %zero to %three step %one {
    %old = func.call @count() : () -> i32
    check.expect_false(%old) : i32  // bad_in_a_loop
  }
  return
}

func.func @bad_shape() {
  %x = flow.tensor.dynamic_constant dense<1> : tensor<2xi32> -> tensor<?xi32>
  %y = flow.tensor.dynamic_constant dense<1> : tensor<3xi32> -> tensor<?xi32>
  check.expect_eq(%x, %y) : tensor<?xi32>  // bad_shape
  return
}
