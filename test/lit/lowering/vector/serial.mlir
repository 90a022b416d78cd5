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

// A short row needs only the keys of one run, and a vector of their ranks.
// CHECK-LABEL: qnn_exec.routine @kernel_0 work affine_map<() -> (1, 1088)>
//       CHECK:   arith.cmpi slt, {{.*}} vector<16xi32>
//   CHECK-NOT:   math.ctlz
//       CHECK: qnn_exec.program @argsort
func.func @argsort(%x: tensor<3x9xf32>) -> tensor<3x9xi64> {
  %y = qnn.argsort %x : (tensor<3x9xf32>) -> tensor<3x9xi64>
  return %y : tensor<3x9xi64>
}

// -----

// The merge moves its heads without a branch.
// CHECK-LABEL: qnn_exec.routine @kernel_0
//   CHECK-NOT:   scf.if
//       CHECK:   arith.index_castui {{.*}} : i1 to index
//   CHECK-NOT:   scf.if
//       CHECK: qnn_exec.program @merged
func.func @merged(%x: tensor<900xf32>) -> tensor<900xi64> {
  %y = qnn.argsort %x : (tensor<900xf32>) -> tensor<900xi64>
  return %y : tensor<900xi64>
}

// -----

// The copy is one run of vectors, though a row is shorter than one.
// CHECK-LABEL: qnn_exec.routine @kernel_0
//       CHECK:   vector.store {{.*}} vector<16xf32>
//       CHECK:   scf.if
//       CHECK: qnn_exec.program @scatter
//   CHECK-NOT:   qnn_exec.buffer
func.func @scatter(%x: tensor<40x3xf32>, %rows: tensor<2xi64>, %updates: tensor<2x3xf32>) -> tensor<40x3xf32> {
  %y = qnn.scatter replace %x, %rows, %updates : (tensor<40x3xf32>, tensor<2xi64>, tensor<2x3xf32>) -> tensor<40x3xf32>
  return %y : tensor<40x3xf32>
}
