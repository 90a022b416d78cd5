// RUN: qnn-opt %s -qnn-lower="to=linalg target=avx2" -qnn-form-kernels | FileCheck %s

// The product's lanes run along its columns, so the bias is transposed first.
// CHECK-LABEL: qnn_exec.program @crossing_residual
//       CHECK:   %[[COPY:.*]] = qnn_exec.buffer
//       CHECK:   qnn_exec.dispatch {{.*}}(%arg2, %[[COPY]]) {{.*}} kind = "map"
//       CHECK:   qnn_exec.dispatch {{.*}}(%arg0, %arg1, %{{.*}}, %[[COPY]], %arg3) {{.*}} kind = "matmul"
func.func @crossing_residual(%x: tensor<32x8xf32>, %w: tensor<8x32xf32>, %bias: tensor<32x32xf32>) -> tensor<32x32xf32> {
  %turned = qnn.transpose %bias {permutation = array<i64: 1, 0>} : (tensor<32x32xf32>) -> tensor<32x32xf32>
  %product = qnn.matmul %x, %w : (tensor<32x8xf32>, tensor<8x32xf32>) -> tensor<32x32xf32>
  %y = qnn.add %product, %turned : (tensor<32x32xf32>, tensor<32x32xf32>) -> tensor<32x32xf32>
  return %y : tensor<32x32xf32>
}
