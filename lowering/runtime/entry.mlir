// The run-time's one exported symbol.

llvm.mlir.global internal constant @version_1() : !Functions {
  %create = llvm.mlir.addressof @create : !llvm.ptr
  %destroy = llvm.mlir.addressof @destroy : !llvm.ptr
  %check = llvm.mlir.addressof @check : !llvm.ptr
  %run = llvm.mlir.addressof @run : !llvm.ptr
  %0 = llvm.mlir.zero : !Functions
  %1 = llvm.insertvalue %create, %0[0] : !Functions
  %2 = llvm.insertvalue %destroy, %1[1] : !Functions
  %3 = llvm.insertvalue %check, %2[2] : !Functions
  %4 = llvm.insertvalue %run, %3[3] : !Functions
  llvm.return %4 : !Functions
}

// Returns the functions of an interface version, or null if it is unknown.
llvm.func @qnn_runtime(%version: i32) -> !llvm.ptr {
  %one = arith.constant 1 : i32
  %known = arith.cmpi eq, %version, %one : i32
  %functions = llvm.mlir.addressof @version_1 : !llvm.ptr
  %null = llvm.mlir.zero : !llvm.ptr
  %result = llvm.select %known, %functions, %null : i1, !llvm.ptr
  llvm.return %result : !llvm.ptr
}
