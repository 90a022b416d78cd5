// RUN: qnn-opt %s -qnn-lower -mlir-print-local-scope | FileCheck %s
// RUN: not qnn-opt %s -convert-qnn-to-llvm 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: not qnn-opt %s -convert-qnn-to-linalg -qnn-form-kernels -convert-qnn-to-llvm 2>&1 | FileCheck %s --check-prefix=SCALAR

// A kernel finds each buffer through its binding, and the program stays for the run-time.
//      CHECK: llvm.func hidden @kernel_0(%[[BASES:[a-z0-9]+]]: !llvm.ptr, %[[BINDINGS:[a-z0-9]+]]: !llvm.ptr, %{{.+}}: !llvm.ptr, %{{.+}}: !llvm.ptr, %{{.+}}: i64, %{{.+}}: i64) -> i32
//      CHECK:   llvm.getelementptr %[[BINDINGS]][0]
//      CHECK:   llvm.getelementptr %[[BASES]]
//      CHECK:   llvm.intr.sqrt
//      CHECK: llvm.mlir.global external constant @qnn_kernels()
//      CHECK:   llvm.mlir.addressof @kernel_0
//      CHECK: qnn_exec.program @main (tensor<5xf32>) -> tensor<5xf32>
// CHECK-SAME:   kernels = [@kernel_0]
// CHECK-SAME:   work = [affine_map<() -> (1, 0)>]
//      CHECK:   qnn_exec.dispatch @kernel_0(

//  EARLY: is no kernel and no program; run qnn-form-kernels first
// SCALAR: is not vectorized; run qnn-vectorize first
func.func @main(%x: tensor<5xf32>) -> tensor<5xf32> {
  %y = qnn.elementwise sqrt %x : (tensor<5xf32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}
