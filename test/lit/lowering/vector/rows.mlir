// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx2" -mlir-print-local-scope | FileCheck %s

// One sweep sums the roots and keeps them in scratch memory. The next divides what was kept.
// CHECK-LABEL: qnn_exec.routine @kernel_0 work affine_map<() -> (1, 256)>
//       CHECK:   scf.for {{.*}} -> (vector<16xf32>)
//       CHECK:     math.sqrt
//       CHECK:     vector.store {{.*}} vector<64xi8>
//       CHECK:   arith.addf {{.*}} vector<8xf32>
//       CHECK:   scf.for
//   CHECK-NOT:     math.sqrt
//       CHECK:     vector.load {{.*}} vector<64xi8>
//       CHECK:     arith.divf
func.func @two_sweeps(%x: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %size = qnn.elementwise abs %x : (tensor<1x64xf32>) -> tensor<1x64xf32>
  %root = qnn.elementwise sqrt %size : (tensor<1x64xf32>) -> tensor<1x64xf32>
  %total = qnn.reduce sum %root {axes = array<i64: 1>, interleaved} : (tensor<1x64xf32>) -> tensor<1x1xf32>
  %y = qnn.elementwise div %root, %total : (tensor<1x64xf32>, tensor<1x1xf32>) -> tensor<1x64xf32>
  return %y : tensor<1x64xf32>
}

// -----

// A chain has a task for each of 4 heads and 2 blocks of 45 rows, whose scores take 45 * 32 floats
// of scratch memory and no buffer.
// CHECK-LABEL: qnn_exec.routine @{{.*}}_chain work affine_map<() -> ({{[0-9]+}}, 5760)>
//       CHECK:   %[[SCORES:.+]] = memref.view {{.*}} to memref<?xf32>
//       CHECK:   math.fma
//       CHECK:   vector.store %{{.*}}, %[[SCORES]]
//       CHECK:   vector.load %[[SCORES]]
//       CHECK: qnn_exec.program @chain
//   CHECK-NOT:   qnn_exec.buffer
func.func @chain(%q: tensor<4x90x8xf32>, %k: tensor<4x8x32xf32>) -> tensor<4x90x1xf32> {
  %scores = qnn.matmul %q, %k : (tensor<4x90x8xf32>, tensor<4x8x32xf32>) -> tensor<4x90x32xf32>
  %y = qnn.reduce sum %scores {axes = array<i64: 2>, interleaved} : (tensor<4x90x32xf32>) -> tensor<4x90x1xf32>
  return %y : tensor<4x90x1xf32>
}

// -----

// Each lane takes a row of three, so nothing is folded across lanes, and one store takes all.
//   CHECK-LABEL: qnn_exec.routine
//     CHECK-NOT:   vector.extract
// CHECK-COUNT-3:   arith.divf {{.*}} vector<16xf32>
//         CHECK:   vector.store {{.*}} vector<48xf32>
//         CHECK: qnn_exec.program @short_rows
func.func @short_rows(%x: tensor<64x3xf32>) -> tensor<64x3xf32> {
  %total = qnn.reduce sum %x {axes = array<i64: 1>, interleaved} : (tensor<64x3xf32>) -> tensor<64x1xf32>
  %y = qnn.elementwise div %x, %total : (tensor<64x3xf32>, tensor<64x1xf32>) -> tensor<64x3xf32>
  return %y : tensor<64x3xf32>
}
