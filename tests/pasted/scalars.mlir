func.func @main(%a: i32, %b: f32, %c: i32) -> (i32, f32, i32) {
  return %a, %b, %c : i32, f32, i32
}
