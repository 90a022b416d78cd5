// RUN: qnn-opt %s -split-input-file -qnn-fuse-quantization -qnn-sink-views -cse -mlir-print-local-scope | FileCheck %s

// Weights that are dequantized outside a loop still make an integer product inside, and what is
// the same in each iteration stays outside.
// CHECK-LABEL: func.func @product_in_a_loop(
//       CHECK:   %[[CODES:.*]] = qnn.transpose %arg1 {{.*}} -> tensor<8x8xi8>
//       CHECK:   %[[SCALE:.*]] = qnn.mul %arg2, %arg2
//       CHECK:   qnn.loop
//  CHECK-NEXT:   ^bb0
//  CHECK-NEXT:     %[[STEP:.*]] = qnn.quantize
//  CHECK-NEXT:     %[[SUM:.*]] = qnn.matmul %[[STEP]], %[[CODES]] zero_points
//  CHECK-NEXT:     qnn.dequantize %[[SUM]], %[[SCALE]]
//  CHECK-NEXT:     qnn.yield
func.func @product_in_a_loop(%x: tensor<1x8xf32>, %codes: tensor<8x8xi8>, %scale: tensor<f32>) -> tensor<1x8xf32> {
  %zero = qnn.constant dense<0> : tensor<i8>
  %w = qnn.dequantize %codes, %scale, %zero : (tensor<8x8xi8>, tensor<f32>, tensor<i8>) -> tensor<8x8xf32>
  %y = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<1x8xf32>) -> tensor<1x8xf32> {
  ^bb0(%h: tensor<1x8xf32>):
    %turned = qnn.transpose %w {permutation = array<i64: 1, 0>} : (tensor<8x8xf32>) -> tensor<8x8xf32>
    %q = qnn.quantize %h, %scale, %zero : (tensor<1x8xf32>, tensor<f32>, tensor<i8>) -> tensor<1x8xi8>
    %r = qnn.dequantize %q, %scale, %zero : (tensor<1x8xi8>, tensor<f32>, tensor<i8>) -> tensor<1x8xf32>
    %next = qnn.matmul %r, %turned : (tensor<1x8xf32>, tensor<8x8xf32>) -> tensor<1x8xf32>
    qnn.yield %next : tensor<1x8xf32>
  }
  return %y : tensor<1x8xf32>
}

// -----

// A loop may run no iteration, so what can fail stays inside. Views cancel there too.
// CHECK-LABEL: func.func @division_stays(
//  CHECK-NEXT:   qnn.loop
//  CHECK-NEXT:   ^bb0
//  CHECK-NEXT:     qnn.elementwise div
//  CHECK-NEXT:     qnn.elementwise abs
//  CHECK-NEXT:     qnn.add
//  CHECK-NEXT:     qnn.yield
func.func @division_stays(%x: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %y = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<2x3xi32>) -> tensor<2x3xi32> {
  ^bb0(%h: tensor<2x3xi32>):
    %ratio = qnn.elementwise div %x, %x : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
    %a = qnn.transpose %h {permutation = array<i64: 1, 0>} : (tensor<2x3xi32>) -> tensor<3x2xi32>
    %b = qnn.elementwise abs %a : (tensor<3x2xi32>) -> tensor<3x2xi32>
    %c = qnn.transpose %b {permutation = array<i64: 1, 0>} : (tensor<3x2xi32>) -> tensor<2x3xi32>
    %next = qnn.add %c, %ratio : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x3xi32>
    qnn.yield %next : tensor<2x3xi32>
  }
  return %y : tensor<2x3xi32>
}

// -----

// The pads of `SAME` are smaller than the window at any size, so the codes are pooled.
// CHECK-LABEL: func.func @symbolic_pads(
//   CHECK-NOT:   qnn.require
//       CHECK:   qnn.pool max %arg0
!codes = tensor<1x?x4xi8, affine_map<()[s0] -> (1, s0, 4)>>
!real = tensor<1x?x4xf32, affine_map<()[s0] -> (1, s0, 4)>>
!half = tensor<1x?x4xf32, affine_map<()[s0] -> (1, (s0 + 1) floordiv 2, 4)>>
func.func @symbolic_pads(%codes: !codes) -> !half {
  %scale = qnn.constant dense<0.5> : tensor<f32>
  %zero = qnn.constant dense<0> : tensor<i8>
  %x = qnn.dequantize %codes, %scale, %zero : (!codes, tensor<f32>, tensor<i8>) -> !real
  %y = qnn.pool max %x {window = array<i64: 3>, strides = array<i64: 2>, dilations = array<i64: 1>,
                        pads = affine_map<()[s0] -> (s0 mod 2, 2 - s0 mod 2)>} : (!real) -> !half
  return %y : !half
}
