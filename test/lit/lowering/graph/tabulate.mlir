// RUN: qnn-opt %s -qnn-tabulate -canonicalize | FileCheck %s

// CHECK-LABEL: @tanh_of_codes
// CHECK-SAME: %[[X:.*]]: tensor<4096xui8>
// CHECK: qnn.elementwise tanh {{.*}} -> tensor<256xf32>
// CHECK: %[[TABLE:.*]] = qnn.quantize {{.*}} -> tensor<256xui8>
// CHECK-NEXT: %[[Y:.*]] = qnn.gather %[[TABLE]], %[[X]]
// CHECK-NEXT: return %[[Y]]
func.func @tanh_of_codes(%x: tensor<4096xui8>) -> tensor<4096xui8> {
  %scale = qnn.constant dense<0.02> : tensor<f32>
  %zero = qnn.constant dense<128> : tensor<ui8>
  %0 = qnn.dequantize %x, %scale, %zero : (tensor<4096xui8>, tensor<f32>, tensor<ui8>) -> tensor<4096xf32>
  %1 = qnn.elementwise tanh %0 : (tensor<4096xf32>) -> tensor<4096xf32>
  %2 = qnn.quantize %1, %scale, %zero : (tensor<4096xf32>, tensor<f32>, tensor<ui8>) -> tensor<4096xui8>
  return %2 : tensor<4096xui8>
}

// Its table would divide by zero.
// CHECK-LABEL: @integer_division
// CHECK-NOT: qnn.gather
func.func @integer_division(%x: tensor<4096xui8>) -> tensor<4096xui8> {
  %c = qnn.constant dense<200> : tensor<ui8>
  %0 = qnn.elementwise div %c, %x : (tensor<ui8>, tensor<4096xui8>) -> tensor<4096xui8>
  %1 = qnn.elementwise div %0, %x : (tensor<4096xui8>, tensor<4096xui8>) -> tensor<4096xui8>
  %2 = qnn.elementwise div %1, %x : (tensor<4096xui8>, tensor<4096xui8>) -> tensor<4096xui8>
  %3 = qnn.elementwise div %2, %x : (tensor<4096xui8>, tensor<4096xui8>) -> tensor<4096xui8>
  return %3 : tensor<4096xui8>
}
