// What the run-time needs from an AArch64 CPU.

// `yield` does nothing on most cores, whereas `isb` waits for a few dozen cycles.
llvm.func internal @relax() {
  %full_system = arith.constant 15 : i32
  llvm.call_intrinsic "llvm.aarch64.isb"(%full_system) : (i32) -> ()
  llvm.return
}

// Selects round-to-nearest with subnormals and no traps, and returns the previous mode.
llvm.func internal @enter_default_float_mode() -> i64 {
  %default = arith.constant 0 : i64
  %previous = llvm.call_intrinsic "llvm.aarch64.get.fpcr"() : () -> i64
  llvm.call @set_float_mode(%default) : (i64) -> ()
  llvm.return %previous : i64
}

llvm.func internal @set_float_mode(%mode: i64) {
  llvm.call_intrinsic "llvm.aarch64.set.fpcr"(%mode) : (i64) -> ()
  llvm.return
}
