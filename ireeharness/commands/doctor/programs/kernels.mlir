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

// Spins until `number` is not 0, which nothing changes. It then returns the tensor's first element.
stream.executable private @spin {
  stream.executable.export public @spin_kernel workgroups() -> (index, index, index) {
    %one = arith.constant 1 : index
    stream.return %one, %one, %one : index, index, index
  }
  builtin.module {
    func.func @spin_kernel(%number: i32, %tensor: !stream.binding, %result: !stream.binding) {
      %zero = arith.constant 0 : index
      %none = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      // Volatile, so that no optimizer may remove the loop.
      %flag = llvm.alloca %one x i32 : (i32) -> !llvm.ptr
      llvm.store volatile %number, %flag : i32, !llvm.ptr
      scf.while : () -> () {
        %now = llvm.load volatile %flag : !llvm.ptr -> i32
        %unset = arith.cmpi eq, %now, %none : i32
        scf.condition(%unset)
      } do {
        scf.yield
      }
      %head = stream.binding.subspan %tensor[%zero] : !stream.binding -> memref<1xi32>
      %first = memref.load %head[%zero] : memref<1xi32>
      %slot = stream.binding.subspan %result[%zero] : !stream.binding -> memref<1xi32>
      memref.store %first, %slot[%zero] : memref<1xi32>
      return
    }
  }
}
// It keeps a tensor of that many elements in memory while it spins. The wider argument comes first,
// since old releases read one that follows an i32 as 0.
func.func @spinning(%elements: index, %number: i32) -> tensor<1xi32> {
  %seven = arith.constant 7 : i32
  %sevens = flow.tensor.splat %seven : tensor<?xi32>{%elements}
  %first = flow.dispatch @spin::@spin_kernel(%number, %sevens) : (i32, tensor<?xi32>{%elements}) -> tensor<1xi32>
  return %first : tensor<1xi32>
}
