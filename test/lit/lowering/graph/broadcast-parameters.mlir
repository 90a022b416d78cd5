// RUN: qnn-opt %s -qnn-broadcast-parameters -canonicalize | FileCheck %s

// CHECK-LABEL: func.func @per_axis(
//   CHECK-DAG:   %[[SCALE:.+]] = qnn.constant {{.*}} : tensor<1x2x1xf32>
//   CHECK-DAG:   %[[ZERO:.+]] = qnn.constant dense<3> : tensor<i8>
//       CHECK:   qnn.dequantize %arg0, %[[SCALE]], %[[ZERO]] :
func.func @per_axis(%x: tensor<4x2x5xi8>) -> tensor<4x2x5xf32> {
  %scale = qnn.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %zero = qnn.constant dense<3> : tensor<2xi8>
  %y = qnn.dequantize %x, %scale, %zero {axis = 1} : (tensor<4x2x5xi8>, tensor<2xf32>, tensor<2xi8>) -> tensor<4x2x5xf32>
  return %y : tensor<4x2x5xf32>
}

// CHECK-LABEL: func.func @short_last_block(
//       CHECK:   %[[SCALE:.+]] = qnn.constant dense<[1.000000e+00, 1.000000e+00, 1.000000e+00, 2.000000e+00, 2.000000e+00]>
//       CHECK:   qnn.dequantize %arg0, %[[SCALE]], %arg1 :
func.func @short_last_block(%x: tensor<5xi8>, %zero: tensor<i8>) -> tensor<5xf32> {
  %scale = qnn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %y = qnn.dequantize %x, %scale, %zero {axis = 0, block_size = 3} : (tensor<5xi8>, tensor<2xf32>, tensor<i8>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}
