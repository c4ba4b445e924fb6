// Each function is correct or faulty by what it is given.

// Each of four workgroups writes its number to element `number * stride` of four. A stride of 1 is
// correct. With 0 they race, and the last one wins. With more they write past the end.
stream.executable private @store {
  stream.executable.export public @store_kernel workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    %four = arith.constant 4 : index
    stream.return %four, %one, %one : index, index, index
  }
  builtin.module {
    func.func @store_kernel(%stride: i64, %result: !stream.binding) {
      %zero = arith.constant 0 : index
      %slots = stream.binding.subspan %result[%zero] : !stream.binding -> memref<4xi32>
      %workgroup = stream.dispatch.workgroup.id[0] : index
      %step = arith.index_cast %stride : i64 to index
      %slot = arith.muli %workgroup, %step : index
      %number = arith.index_cast %workgroup : index to i32
      memref.store %number, %slots[%slot] : memref<4xi32>
      return
    }
  }
}
func.func @strided(%stride: i64) -> tensor<4xi32> {
  %slots = flow.dispatch @store::@store_kernel(%stride) : (i64) -> tensor<4xi32>
  return %slots : tensor<4xi32>
}

// Passes its argument through the lowest word of a stack frame of that many words.
stream.executable private @frame {
  stream.executable.export public @frame_kernel workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func @frame_kernel(%words: i32, %result: !stream.binding) {
      %zero = arith.constant 0 : index
      %frame = llvm.alloca %words x i32 : (i32) -> !llvm.ptr
      llvm.store volatile %words, %frame : i32, !llvm.ptr
      %kept = llvm.load volatile %frame : !llvm.ptr -> i32
      %slot = stream.binding.subspan %result[%zero] : !stream.binding -> memref<1xi32>
      memref.store %kept, %slot[%zero] : memref<1xi32>
      return
    }
  }
}
func.func @framed(%words: i32) -> tensor<1xi32> {
  %kept = flow.dispatch @frame::@frame_kernel(%words) : (i32) -> tensor<1xi32>
  return %kept : tensor<1xi32>
}

// Counts how often its first element can be halved before it is odd, which 0 never is.
stream.executable private @halve {
  stream.executable.export public @halve_kernel workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func @halve_kernel(%numbers: !stream.binding, %result: !stream.binding) {
      %zero = arith.constant 0 : index
      %none = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %first = stream.binding.subspan %numbers[%zero] : !stream.binding -> memref<1xi32>
      %start = memref.load %first[%zero] : memref<1xi32>
      %last:2 = scf.while (%number = %start, %times = %none) : (i32, i32) -> (i32, i32) {
        %low = arith.andi %number, %one : i32
        %even = arith.cmpi eq, %low, %none : i32
        scf.condition(%even) %number, %times : i32, i32
      } do {
      ^bb0(%number: i32, %times: i32):
        %half = arith.shrui %number, %one : i32
        %more = arith.addi %times, %one : i32
        scf.yield %half, %more : i32, i32
      }
      %slot = stream.binding.subspan %result[%zero] : !stream.binding -> memref<1xi32>
      memref.store %last#1, %slot[%zero] : memref<1xi32>
      return
    }
  }
}
// It keeps that many copies of the number in memory meanwhile.
func.func @halvings(%number: i32, %copies: index) -> tensor<1xi32> {
  %numbers = flow.tensor.splat %number : tensor<?xi32>{%copies}
  %times = flow.dispatch @halve::@halve_kernel(%numbers) : (tensor<?xi32>{%copies}) -> tensor<1xi32>
  return %times : tensor<1xi32>
}
