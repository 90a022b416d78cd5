// RUN: not qnn-opt %s -qnn-lower=to=vector -convert-qnn-to-upstream 2>&1 | FileCheck %s

// CHECK: error: only the qnn, fused and linalg stages
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = qnn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
