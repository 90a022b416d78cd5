// RUN: qnn-opt %s -split-input-file -convert-qnn-to-linalg -qnn-form-kernels -qnn-vectorize=target=avx2 -mlir-print-local-scope | FileCheck %s
// RUN: qnn-opt %s -split-input-file -convert-qnn-to-linalg -qnn-form-kernels -qnn-vectorize=target=x86-64 | FileCheck %s --check-prefix=NO-FMA

// The two axes become one loop of 35, whose rest is a shorter load and store.
// CHECK-LABEL: qnn_exec.routine @kernel_0
//       CHECK:     vector.load {{.*}} vector<16xf32>
//       CHECK:     math.sqrt {{.*}} vector<16xf32>
//       CHECK:     vector.load {{.*}} vector<3xf32>
//       CHECK:     vector.store {{.*}} vector<3xf32>
func.func @static_rest(%x: tensor<5x7xf32>) -> tensor<5x7xf32> {
  %y = qnn.elementwise sqrt %x : (tensor<5x7xf32>) -> tensor<5x7xf32>
  return %y : tensor<5x7xf32>
}

// -----

// CHECK-LABEL: qnn_exec.routine @kernel_0
//  CHECK-SAME:     work affine_map<()[s0] ->
//       CHECK:     math.fma {{.*}} vector<16xf32>
//       CHECK:     vector.maskedload
//       CHECK:     vector.maskedstore
//  NO-FMA-NOT: math.fma
//      NO-FMA: arith.mulf {{.*}} vector<16xf64>
//  NO-FMA-NOT: math.fma
!any = tensor<?xf32, affine_map<()[s0] -> (s0)>>
func.func @symbolic_rest(%x: !any) -> !any {
  %y = qnn.elementwise exp %x : (!any) -> !any
  return %y : !any
}
