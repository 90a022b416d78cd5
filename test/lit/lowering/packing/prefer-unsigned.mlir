// RUN: qnn-opt %s -qnn-prefer-unsigned=target=avx512-vnni -canonicalize | FileCheck %s
// RUN: qnn-opt %s -qnn-prefer-unsigned=target=neon-dot | FileCheck %s --check-prefix=SIGNED

// SIGNED-NOT: ui8

// CHECK-LABEL: func.func @flipped(
//       CHECK:   %[[ZERO:.+]] = qnn.constant dense<125> : tensor<ui8>
//       CHECK:   %[[CODES:.+]] = qnn.quantize %arg0, %arg1, %[[ZERO]] {{.*}} -> tensor<2x8xui8>
//       CHECK:   qnn.matmul %[[CODES]], %arg2 zero_points(%[[ZERO]], %arg3)
func.func @flipped(%x: tensor<2x8xf32>, %scale: tensor<f32>, %w: tensor<8x3xi8>, %wz: tensor<i8>) -> tensor<2x3xi32> {
  %zero = qnn.constant dense<-3> : tensor<i8>
  %q = qnn.quantize %x, %scale, %zero : (tensor<2x8xf32>, tensor<f32>, tensor<i8>) -> tensor<2x8xi8>
  %y = qnn.matmul %q, %w zero_points(%zero, %wz) : (tensor<2x8xi8>, tensor<8x3xi8>, tensor<i8>, tensor<i8>) -> tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}

// CHECK-LABEL: func.func @codes_are_an_output(
//       CHECK:   qnn.quantize {{.*}} -> tensor<2x8xi8>
func.func @codes_are_an_output(%x: tensor<2x8xf32>, %scale: tensor<f32>, %w: tensor<8x3xi8>, %zero: tensor<i8>) -> (tensor<2x3xi32>, tensor<2x8xi8>) {
  %q = qnn.quantize %x, %scale, %zero : (tensor<2x8xf32>, tensor<f32>, tensor<i8>) -> tensor<2x8xi8>
  %y = qnn.matmul %q, %w zero_points(%zero, %zero) : (tensor<2x8xi8>, tensor<8x3xi8>, tensor<i8>, tensor<i8>) -> tensor<2x3xi32>
  return %y, %q : tensor<2x3xi32>, tensor<2x8xi8>
}

// CHECK-LABEL: func.func @codes_are_widened(
//   CHECK-DAG:   %[[ADDED:.+]] = qnn.constant dense<128> : tensor<i32>
//   CHECK-DAG:   %[[CODES:.+]] = qnn.quantize {{.*}} -> tensor<2x8xui8>
//       CHECK:   %[[WIDE:.+]] = qnn.cast %[[CODES]]
//       CHECK:   qnn.elementwise sub %[[WIDE]], %[[ADDED]]
func.func @codes_are_widened(%x: tensor<2x8xf32>, %scale: tensor<f32>, %w: tensor<8x3xi8>) -> (tensor<2x3xi32>, tensor<2x8xi32>) {
  %zero = qnn.constant dense<0> : tensor<i8>
  %q = qnn.quantize %x, %scale, %zero : (tensor<2x8xf32>, tensor<f32>, tensor<i8>) -> tensor<2x8xi8>
  %y = qnn.matmul %q, %w zero_points(%zero, %zero) : (tensor<2x8xi8>, tensor<8x3xi8>, tensor<i8>, tensor<i8>) -> tensor<2x3xi32>
  %wide = qnn.cast %q : (tensor<2x8xi8>) -> tensor<2x8xi32>
  return %y, %wide : tensor<2x3xi32>, tensor<2x8xi32>
}
