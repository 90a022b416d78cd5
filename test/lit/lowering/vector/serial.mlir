// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx2" -mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: qnn_exec.routine
//       CHECK:   scf.for {{.*}} iter_args(%[[SUM:.+]] = %{{.+}}) -> (f32)
//       CHECK:     %[[NEXT:.+]] = arith.addf %[[SUM]],
//       CHECK:     memref.store %[[NEXT]]
//       CHECK: qnn_exec.program @cumsum
func.func @cumsum(%x: tensor<3x9xf32>) -> tensor<3x9xf32> {
  %y = qnn.cumsum %x : (tensor<3x9xf32>) -> tensor<3x9xf32>
  return %y : tensor<3x9xf32>
}

// -----

// Each candidate meets 16 of the kept boxes at a time, which take five floats each.
// CHECK-LABEL: qnn_exec.routine @kernel_0 work affine_map<() -> (1, 640)>
//       CHECK:   arith.divf {{.*}} vector<16xf32>
//       CHECK:   vector.reduction <or>
//       CHECK: qnn_exec.program @suppress
func.func @suppress(%boxes: tensor<1x20x4xf32>, %counts: tensor<1xi64>, %threshold: tensor<f32>, %limit: tensor<i64>) -> tensor<1x20xi1> {
  %y = qnn.suppress %boxes, %counts, %threshold, %limit : (tensor<1x20x4xf32>, tensor<1xi64>, tensor<f32>, tensor<i64>) -> tensor<1x20xi1>
  return %y : tensor<1x20xi1>
}

// -----

// Ten elements of 16 bytes in each half. The merge moves its two heads without a branch.
// CHECK-LABEL: qnn_exec.routine @kernel_0 work affine_map<() -> (1, 320)>
//   CHECK-NOT:   scf.if
//       CHECK:   arith.index_castui {{.*}} : i1 to index
//   CHECK-NOT:   scf.if
//       CHECK: qnn_exec.program @argsort
func.func @argsort(%x: tensor<3x9xf32>) -> tensor<3x9xi64> {
  %y = qnn.argsort %x : (tensor<3x9xf32>) -> tensor<3x9xi64>
  return %y : tensor<3x9xi64>
}
