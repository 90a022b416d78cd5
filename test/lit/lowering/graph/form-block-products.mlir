// RUN: qnn-opt %s -qnn-form-block-products | FileCheck %s
// RUN: qnn-opt %s -qnn-form-block-products -qnn-decompose | FileCheck %s --check-prefix=PLAIN

// Signed codes and their zero point move up by 8, and the rows grow to whole blocks.
// CHECK-LABEL: func.func @blocks_along_the_sum(
//       CHECK:   %[[CODES:.+]] = qnn.constant dense<{{\[\[\[}}153, {{.*}} 0, 0]]]> : tensor<1x2x8xui8>
//       CHECK:   %[[ZERO:.+]] = qnn.constant dense<10> : tensor<ui8>
//       CHECK:   %[[ROWS:.+]] = qnn.pad %arg0, {{.*}} -> tensor<3x32xf32>
//       CHECK:   qnn.block_matmul %[[ROWS]], %[[CODES]], %{{.+}}, %[[ZERO]] {bits = 4 : i64}
// PLAIN-LABEL: func.func @blocks_along_the_sum(
//   PLAIN-NOT:   qnn.block_matmul
//       PLAIN:   qnn.matmul {{.*}} : (tensor<3x32xf32>, tensor<32x1xf32>)
func.func @blocks_along_the_sum(%x: tensor<3x20xf32>) -> tensor<3x1xf32> {
  %codes = qnn.constant dense<1> : tensor<20x1xi4>
  %scales = qnn.constant dense<[[0.5], [2.0]]> : tensor<2x1xf32>
  %zero = qnn.constant dense<2> : tensor<i4>
  %w = qnn.dequantize %codes, %scales, %zero {axis = 0, block_size = 16} : (tensor<20x1xi4>, tensor<2x1xf32>, tensor<i4>) -> tensor<20x1xf32>
  %y = qnn.matmul %x, %w : (tensor<3x20xf32>, tensor<20x1xf32>) -> tensor<3x1xf32>
  return %y : tensor<3x1xf32>
}

// CHECK-LABEL: func.func @blocks_across_the_sum(
//       CHECK:   qnn.matmul
func.func @blocks_across_the_sum(%x: tensor<3x1xf32>) -> tensor<3x32xf32> {
  %codes = qnn.constant dense<1> : tensor<1x32xi4>
  %scales = qnn.constant dense<[[0.5, 2.0]]> : tensor<1x2xf32>
  %zero = qnn.constant dense<2> : tensor<i4>
  %w = qnn.dequantize %codes, %scales, %zero {axis = 1, block_size = 16} : (tensor<1x32xi4>, tensor<1x2xf32>, tensor<i4>) -> tensor<1x32xf32>
  %y = qnn.matmul %x, %w : (tensor<3x1xf32>, tensor<1x32xf32>) -> tensor<3x32xf32>
  return %y : tensor<3x32xf32>
}
