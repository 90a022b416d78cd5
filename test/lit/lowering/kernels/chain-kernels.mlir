// RUN: qnn-opt %s -split-input-file -qnn-pack-products -convert-qnn-to-linalg -qnn-form-kernels -qnn-chain-kernels | FileCheck %s

//       CHECK: qnn_exec.kernel chain
// CHECK-COUNT-2: qnn_exec.buffer
// CHECK-COUNT-3: qnn_exec.part
// CHECK-LABEL: qnn_exec.program @attention
//  CHECK-NEXT: ^bb0
//   CHECK-NOT:   qnn_exec.buffer
//       CHECK:   qnn_exec.dispatch {{.*}} kind = "chain"
//  CHECK-NOT: qnn_exec.dispatch
func.func @attention(%q: tensor<4x90x8xf32>, %k: tensor<4x8x32xf32>, %v: tensor<4x32x16xf32>) -> tensor<4x90x16xf32> {
  %scores = qnn.matmul %q, %k : (tensor<4x90x8xf32>, tensor<4x8x32xf32>) -> tensor<4x90x32xf32>
  %total = qnn.reduce sum %scores {axes = array<i64: 2>, interleaved} : (tensor<4x90x32xf32>) -> tensor<4x90x1xf32>
  %weights = qnn.elementwise div %scores, %total : (tensor<4x90x32xf32>, tensor<4x90x1xf32>) -> tensor<4x90x32xf32>
  %y = qnn.matmul %weights, %v : (tensor<4x90x32xf32>, tensor<4x32x16xf32>) -> tensor<4x90x16xf32>
  return %y : tensor<4x90x16xf32>
}

// -----

// The second product needs every row of its right-hand side, so it stays apart.
// CHECK-LABEL: qnn_exec.program @rows_meet
//  CHECK-NEXT: ^bb0
//       CHECK:   qnn_exec.dispatch {{.*}} kind = "chain"
//  CHECK-NEXT:   qnn_exec.dispatch {{.*}} kind = "matmul"
func.func @rows_meet(%q: tensor<4x32x32xf32>, %k: tensor<4x32x32xf32>) -> tensor<4x32x32xf32> {
  %scores = qnn.matmul %q, %k : (tensor<4x32x32xf32>, tensor<4x32x32xf32>) -> tensor<4x32x32xf32>
  %total = qnn.reduce sum %scores {axes = array<i64: 2>, interleaved} : (tensor<4x32x32xf32>) -> tensor<4x32x1xf32>
  %weights = qnn.elementwise div %scores, %total : (tensor<4x32x32xf32>, tensor<4x32x1xf32>) -> tensor<4x32x32xf32>
  %y = qnn.matmul %q, %weights : (tensor<4x32x32xf32>, tensor<4x32x32xf32>) -> tensor<4x32x32xf32>
  return %y : tensor<4x32x32xf32>
}
