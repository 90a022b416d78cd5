// How an exported library learns the features of an AArch64 CPU.

llvm.func @getauxval(i64) -> i64

// The words are those that qnn/_host.py lists.
llvm.func internal @read_cpu_words() -> vector<8xi32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %AT_HWCAP = arith.constant 16 : i64
  %AT_HWCAP2 = arith.constant 26 : i64
  %hwcap = llvm.call @getauxval(%AT_HWCAP) : (i64) -> i64
  %hwcap2 = llvm.call @getauxval(%AT_HWCAP2) : (i64) -> i64
  %first = arith.trunci %hwcap : i64 to i32
  %second = arith.trunci %hwcap2 : i64 to i32
  %0 = arith.constant dense<0> : vector<8xi32>
  %1 = llvm.insertelement %first, %0[%zero : i32] : vector<8xi32>
  %2 = llvm.insertelement %second, %1[%one : i32] : vector<8xi32>
  llvm.return %2 : vector<8xi32>
}
