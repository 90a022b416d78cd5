// RUN: qnn-opt %s -qnn-hoist-slices | FileCheck %s

// CHECK-LABEL: func.func @last_row_through_a_residual(
//   CHECK-NOT:   tensor<5x8xf32>) -> tensor<5x8xf32>
//       CHECK:   %[[ROW:.+]] = qnn.slice %arg0 {{.*}} -> tensor<1x8xf32>
//       CHECK:   %[[ROOT:.+]] = qnn.elementwise sqrt %[[ROW]]
//       CHECK:   %[[SUM:.+]] = qnn.matmul %[[ROOT]], %arg1
//       CHECK:   %[[Y:.+]] = qnn.add %[[SUM]], %[[ROOT]]
//       CHECK:   return %[[Y]]
func.func @last_row_through_a_residual(%x: tensor<5x8xf32>, %w: tensor<8x8xf32>) -> tensor<1x8xf32> {
  %root = qnn.elementwise sqrt %x : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %sum = qnn.matmul %root, %w : (tensor<5x8xf32>, tensor<8x8xf32>) -> tensor<5x8xf32>
  %y = qnn.add %sum, %root : (tensor<5x8xf32>, tensor<5x8xf32>) -> tensor<5x8xf32>
  %last = qnn.slice %y {starts = affine_map<() -> (4, 0)>, steps = array<i64: 1, 1>} : (tensor<5x8xf32>) -> tensor<1x8xf32>
  return %last : tensor<1x8xf32>
}

// CHECK-LABEL: func.func @another_user_needs_every_row(
//       CHECK:   %[[ROOT:.+]] = qnn.elementwise sqrt %arg0
//       CHECK:   qnn.slice %[[ROOT]]
func.func @another_user_needs_every_row(%x: tensor<5x8xf32>) -> (tensor<1x8xf32>, tensor<5x8xf32>) {
  %root = qnn.elementwise sqrt %x : (tensor<5x8xf32>) -> tensor<5x8xf32>
  %last = qnn.slice %root {starts = affine_map<() -> (4, 0)>, steps = array<i64: 1, 1>} : (tensor<5x8xf32>) -> tensor<1x8xf32>
  return %last, %root : tensor<1x8xf32>, tensor<5x8xf32>
}

// CHECK-LABEL: func.func @a_column_stays_below_its_product(
//       CHECK:   %[[SUM:.+]] = qnn.matmul %arg0, %arg0
//       CHECK:   qnn.slice %[[SUM]]
func.func @a_column_stays_below_its_product(%x: tensor<8x8xf32>) -> tensor<8x1xf32> {
  %sum = qnn.matmul %x, %x : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %column = qnn.slice %sum {starts = affine_map<() -> (0, 3)>, steps = array<i64: 1, 1>} : (tensor<8x8xf32>) -> tensor<8x1xf32>
  return %column : tensor<8x1xf32>
}

// CHECK-LABEL: func.func @a_reduced_axis_needs_every_position(
//       CHECK:   qnn.reduce max %arg0
func.func @a_reduced_axis_needs_every_position(%x: tensor<63xf32>) -> tensor<1xf32> {
  %largest = qnn.reduce max %x {axes = array<i64: 0>} : (tensor<63xf32>) -> tensor<1xf32>
  %only = qnn.slice %largest {starts = affine_map<() -> (0)>, steps = array<i64: 2>} : (tensor<1xf32>) -> tensor<1xf32>
  return %only : tensor<1xf32>
}
