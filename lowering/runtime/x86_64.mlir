// What the run-time needs from an x86-64 CPU.

llvm.func internal @relax() {
  llvm.call_intrinsic "llvm.x86.sse2.pause"() : () -> ()
  llvm.return
}

// Selects round-to-nearest with subnormals and no traps, and returns the previous mode.
llvm.func internal @enter_default_float_mode() -> i64 {
  %one = arith.constant 1 : i64
  %default = arith.constant 0x1f80 : i64
  %register = llvm.alloca %one x i32 : (i64) -> !llvm.ptr
  llvm.call_intrinsic "llvm.x86.sse.stmxcsr"(%register) : (!llvm.ptr) -> ()
  %mxcsr = llvm.load %register : !llvm.ptr -> i32
  %previous = arith.extui %mxcsr : i32 to i64
  llvm.call @set_float_mode(%default) : (i64) -> ()
  llvm.return %previous : i64
}

llvm.func internal @set_float_mode(%mode: i64) {
  %one = arith.constant 1 : i64
  %register = llvm.alloca %one x i32 : (i64) -> !llvm.ptr
  %mxcsr = arith.trunci %mode : i64 to i32
  llvm.store %mxcsr, %register : i32, !llvm.ptr
  llvm.call_intrinsic "llvm.x86.sse.ldmxcsr"(%register) : (!llvm.ptr) -> ()
  llvm.return
}
