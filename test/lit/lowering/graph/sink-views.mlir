// RUN: qnn-opt %s -qnn-sink-views | FileCheck %s

// CHECK-LABEL: func.func @transposes_cancel(
//       CHECK:   %[[BIAS:.+]] = qnn.transpose {{.*}} -> tensor<1x1x3xf32>
//       CHECK:   %[[SUM:.+]] = qnn.add %arg0, %[[BIAS]]
//       CHECK:   %[[BOTH:.+]] = qnn.concat %[[SUM]], %arg0 {axis = 2 : i64}
//  CHECK-NEXT:   return %[[BOTH]]
func.func @transposes_cancel(%x: tensor<2x5x3xf32>, %bias: tensor<3x1xf32>) -> tensor<2x5x6xf32> {
  %first = qnn.transpose %x {permutation = array<i64: 0, 2, 1>} : (tensor<2x5x3xf32>) -> tensor<2x3x5xf32>
  %sum = qnn.add %first, %bias : (tensor<2x3x5xf32>, tensor<3x1xf32>) -> tensor<2x3x5xf32>
  %both = qnn.concat %sum, %first {axis = 1} : (tensor<2x3x5xf32>, tensor<2x3x5xf32>) -> tensor<2x6x5xf32>
  %last = qnn.transpose %both {permutation = array<i64: 0, 2, 1>} : (tensor<2x6x5xf32>) -> tensor<2x5x6xf32>
  return %last : tensor<2x5x6xf32>
}

// CHECK-LABEL: func.func @epilogue_meets_product(
//       CHECK:   %[[SUM:.+]] = qnn.matmul
//  CHECK-NEXT:   %[[ROOT:.+]] = qnn.elementwise sqrt %[[SUM]]
//  CHECK-NEXT:   qnn.reshape %[[ROOT]]
func.func @epilogue_meets_product(%a: tensor<6x6xf32>) -> tensor<2x3x6xf32> {
  %sum = qnn.matmul %a, %a : (tensor<6x6xf32>, tensor<6x6xf32>) -> tensor<6x6xf32>
  %split = qnn.reshape %sum : (tensor<6x6xf32>) -> tensor<2x3x6xf32>
  %y = qnn.elementwise sqrt %split : (tensor<2x3x6xf32>) -> tensor<2x3x6xf32>
  return %y : tensor<2x3x6xf32>
}

// Sinking would change the order in which the floats are added.
// CHECK-LABEL: func.func @order_of_a_sum_stays(
//       CHECK:   %[[SWAPPED:.+]] = qnn.transpose %arg0
//       CHECK:   qnn.reduce sum %[[SWAPPED]]
func.func @order_of_a_sum_stays(%x: tensor<4x5xf32>) -> tensor<1x1xf32> {
  %t = qnn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<4x5xf32>) -> tensor<5x4xf32>
  %y = qnn.reduce sum %t {axes = array<i64: 0, 1>} : (tensor<5x4xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// The cast joins the product, but a division could fail on what is cut off.
// CHECK-LABEL: func.func @trim(
//       CHECK:   %[[SUM:.+]] = qnn.matmul
//       CHECK:   %[[REAL:.+]] = qnn.cast %[[SUM]]
//  CHECK-NEXT:   qnn.slice %[[REAL]]
//       CHECK:   %[[KEPT:.+]] = qnn.slice %[[SUM]]
//  CHECK-NEXT:   qnn.elementwise div %{{.+}}, %[[KEPT]]
#corner = affine_map<() -> (0, 0)>
func.func @trim(%a: tensor<8x8xi32>, %b: tensor<i32>) -> (tensor<7x8xf32>, tensor<7x8xi32>) {
  %sum = qnn.matmul %a, %a : (tensor<8x8xi32>, tensor<8x8xi32>) -> tensor<8x8xi32>
  %most = qnn.slice %sum {starts = #corner, steps = array<i64: 1, 1>} : (tensor<8x8xi32>) -> tensor<7x8xi32>
  %real = qnn.cast %most : (tensor<7x8xi32>) -> tensor<7x8xf32>
  %kept = qnn.slice %sum {starts = #corner, steps = array<i64: 1, 1>} : (tensor<8x8xi32>) -> tensor<7x8xi32>
  %quotient = qnn.elementwise div %b, %kept : (tensor<i32>, tensor<7x8xi32>) -> tensor<7x8xi32>
  return %real, %quotient : tensor<7x8xf32>, tensor<7x8xi32>
}

// The copy that a norm needs moves bytes.
// CHECK-LABEL: func.func @dequantize_late(
//       CHECK:   %[[TURNED:.+]] = qnn.transpose %arg0
//  CHECK-NEXT:   qnn.dequantize %[[TURNED]]
func.func @dequantize_late(%x: tensor<6x4xui8>, %scale: tensor<f32>, %zero: tensor<ui8>) -> tensor<4x1xf32> {
  %real = qnn.dequantize %x, %scale, %zero : (tensor<6x4xui8>, tensor<f32>, tensor<ui8>) -> tensor<6x4xf32>
  %turned = qnn.transpose %real {permutation = array<i64: 1, 0>} : (tensor<6x4xf32>) -> tensor<4x6xf32>
  %y = qnn.reduce sum %turned {axes = array<i64: 1>, interleaved} : (tensor<4x6xf32>) -> tensor<4x1xf32>
  return %y : tensor<4x1xf32>
}

// A frame is not most of a signal of open length.
// CHECK-LABEL: func.func @frame(
//       CHECK:   %[[FRAME:.+]] = qnn.slice
//  CHECK-NEXT:   qnn.elementwise sqrt %[[FRAME]]
!signal = tensor<?xf32, affine_map<()[s0] -> (s0)>>
func.func @frame(%x: !signal) -> tensor<64xf32> {
  %size = qnn.elementwise abs %x : (!signal) -> !signal
  %frame = qnn.slice %size {starts = affine_map<() -> (0)>, steps = array<i64: 1>} : (!signal) -> tensor<64xf32>
  %y = qnn.elementwise sqrt %frame : (tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
