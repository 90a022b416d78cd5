// RUN: qnn-opt %s -qnn-fuse-quantization | FileCheck %s

// CHECK-LABEL: func.func @matmul_bias_relu(
//   CHECK-DAG:   %[[MULTIPLIER:.+]] = qnn.constant dense<6.250000e-02> : tensor<f32>
//       CHECK:   %[[SUM:.+]] = qnn.matmul %arg0, %arg1 zero_points({{.*}} -> tensor<2x3xi32>
//       CHECK:   %[[Y:.+]] = qnn.requantize float_even %[[SUM]], %[[MULTIPLIER]], %{{.+}}, %{{.+}}, %arg2 {min = 5 : i64}
//       CHECK:   return %[[Y]]
func.func @matmul_bias_relu(%a: tensor<2x8xi8>, %b: tensor<8x3xi8>, %bias: tensor<3xi32>) -> tensor<2x3xi8> {
  %half = qnn.constant dense<0.5> : tensor<f32>
  %quarter = qnn.constant dense<0.25> : tensor<f32>
  %four = qnn.constant dense<4.0> : tensor<f32>
  %nothing = qnn.constant dense<0.0> : tensor<f32>
  %zero = qnn.constant dense<5> : tensor<i8>
  %zero32 = qnn.constant dense<0> : tensor<i32>
  %x = qnn.dequantize %a, %half, %zero : (tensor<2x8xi8>, tensor<f32>, tensor<i8>) -> tensor<2x8xf32>
  %w = qnn.dequantize %b, %half, %zero : (tensor<8x3xi8>, tensor<f32>, tensor<i8>) -> tensor<8x3xf32>
  %c = qnn.dequantize %bias, %quarter, %zero32 : (tensor<3xi32>, tensor<f32>, tensor<i32>) -> tensor<3xf32>
  %sum = qnn.matmul %x, %w : (tensor<2x8xf32>, tensor<8x3xf32>) -> tensor<2x3xf32>
  %biased = qnn.add %sum, %c : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %relu = qnn.elementwise max %biased, %nothing : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %y = qnn.quantize %relu, %four, %zero : (tensor<2x3xf32>, tensor<f32>, tensor<i8>) -> tensor<2x3xi8>
  return %y : tensor<2x3xi8>
}

// CHECK-LABEL: func.func @scale_per_column(
//       CHECK:   qnn.matmul %arg0, %arg1 zero_points
func.func @scale_per_column(%a: tensor<2x8xi8>, %b: tensor<8x3xi8>, %s: tensor<f32>, %columns: tensor<1x3xf32>, %zero: tensor<i8>) -> tensor<2x3xf32> {
  %x = qnn.dequantize %a, %s, %zero : (tensor<2x8xi8>, tensor<f32>, tensor<i8>) -> tensor<2x8xf32>
  %w = qnn.dequantize %b, %columns, %zero : (tensor<8x3xi8>, tensor<1x3xf32>, tensor<i8>) -> tensor<8x3xf32>
  %y = qnn.matmul %x, %w : (tensor<2x8xf32>, tensor<8x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @scale_along_the_sum(
//       CHECK:   qnn.matmul {{.*}} (tensor<2x8xf32>, tensor<8x3xf32>)
func.func @scale_along_the_sum(%a: tensor<2x8xi8>, %b: tensor<8x3xi8>, %s: tensor<f32>, %rows: tensor<8x1xf32>, %zero: tensor<i8>) -> tensor<2x3xf32> {
  %x = qnn.dequantize %a, %s, %zero : (tensor<2x8xi8>, tensor<f32>, tensor<i8>) -> tensor<2x8xf32>
  %w = qnn.dequantize %b, %rows, %zero : (tensor<8x3xi8>, tensor<8x1xf32>, tensor<i8>) -> tensor<8x3xf32>
  %y = qnn.matmul %x, %w : (tensor<2x8xf32>, tensor<8x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// 33,025 products of 255 by 255 are the most that fit an i32.
// CHECK-LABEL: func.func @longest_sum(
//       CHECK:   qnn.matmul {{.*}} (tensor<1x33025xi8>, {{.*}} -> tensor<1x1xi32>
func.func @longest_sum(%a: tensor<1x33025xi8>, %b: tensor<33025x1xi8>, %s: tensor<f32>, %zero: tensor<i8>) -> tensor<1x1xf32> {
  %x = qnn.dequantize %a, %s, %zero : (tensor<1x33025xi8>, tensor<f32>, tensor<i8>) -> tensor<1x33025xf32>
  %w = qnn.dequantize %b, %s, %zero : (tensor<33025x1xi8>, tensor<f32>, tensor<i8>) -> tensor<33025x1xf32>
  %y = qnn.matmul %x, %w : (tensor<1x33025xf32>, tensor<33025x1xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// CHECK-LABEL: func.func @longer_sum_is_halved(
// CHECK-COUNT-2: qnn.matmul {{.*}} (tensor<1x16513xi8>, {{.*}} -> tensor<1x1xi32>
//       CHECK:   qnn.add {{.*}} -> tensor<1x1xf32>
func.func @longer_sum_is_halved(%a: tensor<1x33026xi8>, %b: tensor<33026x1xi8>, %s: tensor<f32>, %zero: tensor<i8>) -> tensor<1x1xf32> {
  %x = qnn.dequantize %a, %s, %zero : (tensor<1x33026xi8>, tensor<f32>, tensor<i8>) -> tensor<1x33026xf32>
  %w = qnn.dequantize %b, %s, %zero : (tensor<33026x1xi8>, tensor<f32>, tensor<i8>) -> tensor<33026x1xf32>
  %y = qnn.matmul %x, %w : (tensor<1x33026xf32>, tensor<33026x1xf32>) -> tensor<1x1xf32>
  return %y : tensor<1x1xf32>
}

// CHECK-LABEL: func.func @max_pool_on_codes(
//       CHECK:   %[[POOLED:.+]] = qnn.pool max %arg0 {{.*}} -> tensor<1x2x4xi8>
//  CHECK-NEXT:   return %[[POOLED]]
func.func @max_pool_on_codes(%codes: tensor<1x4x4xi8>) -> tensor<1x2x4xi8> {
  %scale = qnn.constant dense<0.3> : tensor<f32>
  %zero = qnn.constant dense<5> : tensor<i8>
  %x = qnn.dequantize %codes, %scale, %zero : (tensor<1x4x4xi8>, tensor<f32>, tensor<i8>) -> tensor<1x4x4xf32>
  %p = qnn.pool max %x {window = array<i64: 2>, strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x4x4xf32>) -> tensor<1x2x4xf32>
  %y = qnn.quantize %p, %scale, %zero : (tensor<1x2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<1x2x4xi8>
  return %y : tensor<1x2x4xi8>
}

// CHECK-LABEL: func.func @concat_requantizes(
//       CHECK:   %[[SECOND:.+]] = qnn.requantize float_even %arg1
//       CHECK:   qnn.concat %arg0, %[[SECOND]] {{.*}} -> tensor<8xi8>
func.func @concat_requantizes(%a: tensor<4xi8>, %b: tensor<4xui8>) -> tensor<8xi8> {
  %half = qnn.constant dense<0.5> : tensor<f32>
  %quarter = qnn.constant dense<0.25> : tensor<f32>
  %zero = qnn.constant dense<5> : tensor<i8>
  %middle = qnn.constant dense<128> : tensor<ui8>
  %x = qnn.dequantize %a, %half, %zero : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  %w = qnn.dequantize %b, %quarter, %middle : (tensor<4xui8>, tensor<f32>, tensor<ui8>) -> tensor<4xf32>
  %both = qnn.concat %x, %w {axis = 0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %y = qnn.quantize %both, %half, %zero : (tensor<8xf32>, tensor<f32>, tensor<i8>) -> tensor<8xi8>
  return %y : tensor<8xi8>
}
