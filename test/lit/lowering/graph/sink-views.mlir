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
