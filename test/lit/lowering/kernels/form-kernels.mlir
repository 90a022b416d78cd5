// RUN: qnn-opt %s -split-input-file -convert-qnn-to-linalg -qnn-form-kernels -mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: qnn_exec.program @softmax_is_one_kernel
//  CHECK-NEXT: ^bb0
//  CHECK-NEXT:   qnn_exec.weights
//  CHECK-NEXT:   qnn_exec.weights
//  CHECK-NEXT:   qnn_exec.dispatch {{.*}} kind = "rows", nodes = ["softmax"]
//  CHECK-NOT: qnn_exec.dispatch
func.func @softmax_is_one_kernel(%x: tensor<4x9xf32>) -> tensor<4x9xf32> {
  %top = qnn.reduce max %x {axes = array<i64: 1>, interleaved} : (tensor<4x9xf32>) -> tensor<4x1xf32> loc("softmax")
  %below = qnn.elementwise sub %x, %top : (tensor<4x9xf32>, tensor<4x1xf32>) -> tensor<4x9xf32>
  %powers = qnn.elementwise exp %below : (tensor<4x9xf32>) -> tensor<4x9xf32>
  %total = qnn.reduce sum %powers {axes = array<i64: 1>, interleaved} : (tensor<4x9xf32>) -> tensor<4x1xf32>
  %y = qnn.elementwise div %powers, %total : (tensor<4x9xf32>, tensor<4x1xf32>) -> tensor<4x9xf32>
  return %y : tensor<4x9xf32>
}

// -----

// One kernel serves both inputs, and writes straight into the output.
//       CHECK: qnn_exec.kernel map @kernel_0
//       CHECK:   qnn_exec.write {{.*}} affine_map<() -> (0, 8, 1)>
//   CHECK-NOT: qnn_exec.kernel
// CHECK-LABEL: qnn_exec.program @concat_in_place
//  CHECK-NEXT: ^bb0
//  CHECK-NEXT:   qnn_exec.dispatch @kernel_0(%arg0, %arg2) {{.*}} offsets = array<i64: 0, 0>
//  CHECK-NEXT:   qnn_exec.dispatch @kernel_0(%arg1, %arg2) {{.*}} offsets = array<i64: 0, 16>
//  CHECK-NOT: qnn_exec.dispatch
func.func @concat_in_place(%a: tensor<3x4xf32>, %b: tensor<3x4xf32>) -> tensor<3x8xf32> {
  %x = qnn.elementwise sqrt %a : (tensor<3x4xf32>) -> tensor<3x4xf32>
  %w = qnn.elementwise sqrt %b : (tensor<3x4xf32>) -> tensor<3x4xf32>
  %y = qnn.concat %x, %w {axis = 1} : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// -----

// The widened tensor never reaches memory.
// CHECK-LABEL: qnn_exec.program @widening_is_recomputed
//  CHECK-NEXT: ^bb0
//   CHECK-NOT:   qnn_exec.buffer
//       CHECK:   qnn_exec.dispatch {{.*}} kind = "window"
//   CHECK-NOT:   qnn_exec.dispatch
func.func @widening_is_recomputed(%codes: tensor<5x32xi8>) -> tensor<1x32xf32> {
  %x = qnn.cast %codes : (tensor<5x32xi8>) -> tensor<5x32xf32>
  %y = qnn.reduce sum %x {axes = array<i64: 0>} : (tensor<5x32xf32>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}

// -----

// Each gate reads its own slice, and only their product reads the gates.
// CHECK-LABEL: qnn_exec.program @gates_share_a_kernel
//   CHECK-NOT:   qnn_exec.buffer
//       CHECK:   qnn_exec.dispatch
//   CHECK-NOT:   qnn_exec.dispatch
func.func @gates_share_a_kernel(%x: tensor<64xf32>) -> tensor<32xf32> {
  %first = qnn.slice %x {starts = affine_map<() -> (0)>, steps = array<i64: 1>} : (tensor<64xf32>) -> tensor<32xf32>
  %second = qnn.slice %x {starts = affine_map<() -> (32)>, steps = array<i64: 1>} : (tensor<64xf32>) -> tensor<32xf32>
  %a = qnn.elementwise tanh %first : (tensor<32xf32>) -> tensor<32xf32>
  %b = qnn.elementwise exp %second : (tensor<32xf32>) -> tensor<32xf32>
  %y = qnn.mul %a, %b : (tensor<32xf32>, tensor<32xf32>) -> tensor<32xf32>
  return %y : tensor<32xf32>
}
