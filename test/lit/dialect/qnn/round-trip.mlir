// Every op prints as it is written here, also after a trip through the generic form or bytecode.
// RUN: qnn-opt %s | qnn-opt | FileCheck %s
// RUN: qnn-opt %s -mlir-print-op-generic | qnn-opt | FileCheck %s
// RUN: qnn-opt %s -emit-bytecode | qnn-opt | FileCheck %s

// CHECK-LABEL: @quantization(
func.func @quantization(%x: tensor<2x4xf32>, %scales: tensor<2x2xf32>, %sums: tensor<2x4xi32>, %bias: tensor<4xi32>) {
  // CHECK: %[[HALF:.+]] = qnn.constant dense<5.000000e-01> : tensor<f64>
  %half = qnn.constant dense<0.5> : tensor<f64>
  %zero = qnn.constant dense<0> : tensor<i32>
  %zp = qnn.constant dense<-3> : tensor<i4>
  // CHECK: qnn.quantize %arg0, %arg1, %{{.+}} {axis = 1 : i64, block_size = 2 : i64} : (tensor<2x4xf32>, tensor<2x2xf32>, tensor<i4>) -> tensor<2x4xi4>
  %0 = qnn.quantize %x, %scales, %zp {axis = 1, block_size = 2} : (tensor<2x4xf32>, tensor<2x2xf32>, tensor<i4>) -> tensor<2x4xi4>
  // CHECK: %{{.+}}, %[[SCALE:.+]], %{{.+}} = qnn.dynamic_quantize %arg0 : (tensor<2x4xf32>) -> (tensor<2x4xui8>, tensor<f32>, tensor<ui8>)
  %1:3 = qnn.dynamic_quantize %x : (tensor<2x4xf32>) -> (tensor<2x4xui8>, tensor<f32>, tensor<ui8>)
  // CHECK: qnn.dequantize %arg2, %[[SCALE]], %{{.+}}, %arg3 {axis = 1 : i64}
  %2 = qnn.dequantize %sums, %1#1, %zero, %bias {axis = 1} : (tensor<2x4xi32>, tensor<f32>, tensor<i32>, tensor<4xi32>) -> tensor<2x4xf32>
  // CHECK: qnn.requantize fixed_double %arg2, %[[HALF]], %{{.+}}, %{{.+}}, %arg3 {max = 6 : i64, min = -3 : i64}
  %3 = qnn.requantize fixed_double %sums, %half, %zero, %zp, %bias {min = -3, max = 6} : (tensor<2x4xi32>, tensor<f64>, tensor<i32>, tensor<i4>, tensor<4xi32>) -> tensor<2x4xi4>
  return
}

// CHECK-LABEL: @products(
func.func @products(%x: tensor<1x5x2xui8>, %w: tensor<4x3x1xi8>, %xz: tensor<ui8>, %wz: tensor<i8>, %a: tensor<2x2xf32>, %b: tensor<2x3xi8>) {
  // CHECK: qnn.conv %arg0, %arg1 zero_points(%arg2, %arg3) {dilations = array<i64: 1>, groups = 2 : i64, pads = array<i64: 1, 0>, strides = array<i64: 2>} :
  %0 = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 1, 0>, groups = 2} : (tensor<1x5x2xui8>, tensor<4x3x1xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x2x4xi32>
  // CHECK: qnn.matmul %arg0, %arg5 zero_points(%arg2, %arg3) :
  %1 = qnn.matmul %x, %b zero_points(%xz, %wz) : (tensor<1x5x2xui8>, tensor<2x3xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x5x3xi32>
  // CHECK: qnn.matmul %arg4, %arg4 : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %2 = qnn.matmul %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // CHECK: qnn.pool max %arg0 {dilations = array<i64: 1>, pads = array<i64: 0, 0>, strides = array<i64: 1>, window = array<i64: 2>}
  %3 = qnn.pool max %x {window = array<i64: 2>, strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xui8>) -> tensor<1x4x2xui8>
  return
}

// CHECK-LABEL: @arithmetic(
func.func @arithmetic(%x: tensor<4xf32>, %c: tensor<i1>) {
  // CHECK: qnn.add %arg0, %arg0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %0 = qnn.add %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK: qnn.mul %arg0, %arg0 :
  %1 = qnn.mul %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK: qnn.elementwise select %arg1, %arg0, %arg0 :
  %2 = qnn.elementwise select %c, %x, %x : (tensor<i1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK: qnn.cast %arg0 {saturate = false} : (tensor<4xf32>) -> tensor<4xf8E5M2>
  %3 = qnn.cast %x {saturate = false} : (tensor<4xf32>) -> tensor<4xf8E5M2>
  // CHECK: qnn.reduce sum %arg0 {axes = array<i64: 0>, interleaved} :
  %4 = qnn.reduce sum %x {axes = array<i64: 0>, interleaved} : (tensor<4xf32>) -> tensor<1xf32>
  // CHECK: qnn.cumsum %arg0 :
  %5 = qnn.cumsum %x : (tensor<4xf32>) -> tensor<4xf32>
  // CHECK: qnn.argsort %arg0 {descending} :
  %6 = qnn.argsort %x {descending} : (tensor<4xf32>) -> tensor<4xi64>
  return
}

// CHECK-LABEL: @movement(
func.func @movement(%x: tensor<2x3xi8>, %v: tensor<i8>, %i: tensor<2xi64>) {
  // CHECK: qnn.reshape %arg0 : (tensor<2x3xi8>) -> tensor<6xi8>
  %0 = qnn.reshape %x : (tensor<2x3xi8>) -> tensor<6xi8>
  // CHECK: qnn.transpose %arg0 {permutation = array<i64: 1, 0>}
  %1 = qnn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  // CHECK: qnn.broadcast %arg1 : (tensor<i8>) -> tensor<5xi8>
  %2 = qnn.broadcast %v : (tensor<i8>) -> tensor<5xi8>
  // CHECK: qnn.slice %arg0 {starts = #{{.+}}, steps = array<i64: 1, -2>}
  %3 = qnn.slice %x {starts = affine_map<() -> (0, 2)>, steps = array<i64: 1, -2>} : (tensor<2x3xi8>) -> tensor<2x2xi8>
  // CHECK: qnn.concat %arg0, %arg0 {axis = 1 : i64}
  %4 = qnn.concat %x, %x {axis = 1} : (tensor<2x3xi8>, tensor<2x3xi8>) -> tensor<2x6xi8>
  // CHECK: qnn.pad %arg0, %arg1 {low = array<i64: 0, 1>}
  %5 = qnn.pad %x, %v {low = array<i64: 0, 1>} : (tensor<2x3xi8>, tensor<i8>) -> tensor<2x5xi8>
  // CHECK: qnn.gather %arg0, %arg2 {axis = 1 : i64}
  %6 = qnn.gather %x, %i {axis = 1} : (tensor<2x3xi8>, tensor<2xi64>) -> tensor<2x2xi8>
  // CHECK: qnn.scatter replace %arg0, %arg2, %arg0 :
  %7 = qnn.scatter replace %x, %i, %x : (tensor<2x3xi8>, tensor<2xi64>, tensor<2x3xi8>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: @symbols(
func.func @symbols() {
  // CHECK: qnn.require #{{.+}}, "at most \22512\22"
  qnn.require affine_map<()[s0] -> (512 - s0)>, "at most \"512\""
  // CHECK: qnn.iota : tensor<?xi64, #{{.+}}>
  %0 = qnn.iota : tensor<?xi64, affine_map<()[s0] -> (s0)>>
  // CHECK: qnn.size #{{.+}} : tensor<i64>
  %1 = qnn.size affine_map<()[s0] -> (s0 * 2)> : tensor<i64>
  return
}

// CHECK-LABEL: @blob(
func.func @blob() {
  // CHECK: qnn.constant dense_resource<weights> : tensor<2xi8>
  %0 = qnn.constant dense_resource<weights> : tensor<2xi8>
  return
}

// CHECK: weights: "0x010000007F80"
{-# dialect_resources: {builtin: {weights: "0x010000007F80"}} #-}
