// RUN: qnn-opt %s -convert-qnn-to-linalg | FileCheck %s

// CHECK-LABEL: func.func @dequantize(
//  CHECK-SAME:     tensor<4xi8> {qnn_exec.dtype = ui8}
//       CHECK:   ^bb0(%[[CODE:[a-z0-9_]+]]: i8, %[[SCALE:[a-z0-9_]+]]: f32, %[[ZERO:[a-z0-9_]+]]: i8,
//       CHECK:     %[[WIDE_ZERO:.+]] = arith.extui %[[ZERO]] : i8 to i32
//       CHECK:     %[[WIDE:.+]] = arith.extui %[[CODE]] : i8 to i32
//       CHECK:     %[[STEPS:.+]] = arith.subi %[[WIDE]], %[[WIDE_ZERO]]
//       CHECK:     %[[REAL:.+]] = arith.sitofp %[[STEPS]]
//       CHECK:     %[[SCALED:.+]] = arith.mulf %[[REAL]], %[[SCALE]]
//       CHECK:     linalg.yield %[[SCALED]]
func.func @dequantize(%x: tensor<4xui8>, %scale: tensor<f32>) -> tensor<4xf32> {
  %zero = qnn.constant dense<200> : tensor<ui8>
  %y = qnn.dequantize %x, %scale, %zero : (tensor<4xui8>, tensor<f32>, tensor<ui8>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// A true division, a test for NaN, and an odd zero point added after rounding.
// CHECK-LABEL: func.func @quantize(
//       CHECK:     %[[QUOTIENT:.+]] = arith.divf
//       CHECK:     arith.cmpf uno, %[[QUOTIENT]], %[[QUOTIENT]]
//       CHECK:     %[[ROUNDED:.+]] = arith.addf
//       CHECK:     %[[BITS:.+]] = arith.bitcast %[[ROUNDED]]
//  CHECK-NEXT:     arith.addi %[[BITS]],
func.func @quantize(%x: tensor<4xf32>, %scale: tensor<f32>) -> tensor<4xi8> {
  %zero = qnn.constant dense<3> : tensor<i8>
  %y = qnn.quantize %x, %scale, %zero : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}

// CHECK-LABEL: func.func @gather(
//       CHECK:     cf.assert {{.*}} "an index is out of range for an axis of size 10
//       CHECK:     tensor.extract %arg0
func.func @gather(%table: tensor<10x4xf32>, %ids: tensor<3xi64>) -> tensor<3x4xf32> {
  %y = qnn.gather %table, %ids {axis = 0} : (tensor<10x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @dynamic_quantize(
//       CHECK:   %[[RANGE:.+]]:2 = linalg.generic {{.*}}#qnn_exec.reduction<range>
//       CHECK:   linalg.generic {{.*}} ins(%[[RANGE]]#0, %[[RANGE]]#1 :
func.func @dynamic_quantize(%x: tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>) {
  %y:3 = qnn.dynamic_quantize %x : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  return %y#0, %y#1, %y#2 : tensor<4xui8>, tensor<f32>, tensor<ui8>
}
