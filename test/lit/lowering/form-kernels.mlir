// RUN: qnn-opt %s -split-input-file -convert-qnn-to-linalg -qnn-form-kernels -mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func.func @softmax_is_one_kernel(
//  CHECK-NEXT:   qnn.weights
//  CHECK-NEXT:   qnn.weights
//  CHECK-NEXT:   qnn.dispatch {{.*}} kind = "rows", nodes = ["softmax"]
//  CHECK-NEXT:   return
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
//       CHECK: func.func private @kernel_0(
//       CHECK:   qnn.write {{.*}} affine_map<() -> (0, 8, 1)>
//   CHECK-NOT: func.func private
// CHECK-LABEL: func.func @concat_in_place(
//  CHECK-NEXT:   qnn.dispatch @kernel_0(%arg0, %arg2) {offsets = array<i64: 0, 0>
//  CHECK-NEXT:   qnn.dispatch @kernel_0(%arg1, %arg2) {offsets = array<i64: 0, 16>
//  CHECK-NEXT:   return
func.func @concat_in_place(%a: tensor<3x4xf32>, %b: tensor<3x4xf32>) -> tensor<3x8xf32> {
  %x = qnn.elementwise sqrt %a : (tensor<3x4xf32>) -> tensor<3x4xf32>
  %w = qnn.elementwise sqrt %b : (tensor<3x4xf32>) -> tensor<3x4xf32>
  %y = qnn.concat %x, %w {axis = 1} : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<3x8xf32>
  return %y : tensor<3x8xf32>
}

// -----

// The widened tensor never reaches memory.
// CHECK-LABEL: func.func @widening_is_recomputed(
//   CHECK-NOT:   qnn.buffer
//       CHECK:   qnn.dispatch {{.*}} kind = "window"
//   CHECK-NOT:   qnn.dispatch
func.func @widening_is_recomputed(%codes: tensor<5x32xi8>) -> tensor<1x32xf32> {
  %x = qnn.cast %codes : (tensor<5x32xi8>) -> tensor<5x32xf32>
  %y = qnn.reduce sum %x {axes = array<i64: 0>} : (tensor<5x32xf32>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}
