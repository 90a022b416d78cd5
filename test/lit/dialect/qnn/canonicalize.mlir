// RUN: qnn-opt %s -canonicalize | FileCheck %s

// Ties, huge values, -inf and NaN, with an odd zero point.
// CHECK-LABEL: @quantize_constant(
//       CHECK:   %[[Q:.+]] = qnn.constant dense<[1, 3, 3, 1, -1, 127, -128, 1]> : tensor<8xi8>
//  CHECK-NEXT:   return %[[Q]]
func.func @quantize_constant() -> tensor<8xi8> {
  %x = qnn.constant dense<[1.0, 3.0, 5.0, -1.0, -3.0, 1.0e30, 0xFF800000, 0x7FC00000]> : tensor<8xf32>
  %scale = qnn.constant dense<2.0> : tensor<f32>
  %zp = qnn.constant dense<1> : tensor<i8>
  %0 = qnn.quantize %x, %scale, %zp : (tensor<8xf32>, tensor<f32>, tensor<i8>) -> tensor<8xi8>
  return %0 : tensor<8xi8>
}

// CHECK-LABEL: @quantize_constant_per_axis(
//       CHECK:   qnn.constant dense<{{\[}}[4, 4], [3, 3]]> : tensor<2x2xui8>
func.func @quantize_constant_per_axis() -> tensor<2x2xui8> {
  %x = qnn.constant dense<[[4.0, 4.0], [8.0, 8.0]]> : tensor<2x2xf32>
  %scale = qnn.constant dense<[1.0, 4.0]> : tensor<2xf32>
  %zp = qnn.constant dense<[0, 1]> : tensor<2xui8>
  %0 = qnn.quantize %x, %scale, %zp {axis = 0} : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xui8>) -> tensor<2x2xui8>
  return %0 : tensor<2x2xui8>
}

// Only equal parameters cancel, and only in this order: the other one rounds.
// CHECK-LABEL: @round_trips(
//       CHECK:   %[[OTHER:.+]] = qnn.quantize
//       CHECK:   %[[CODES:.+]] = qnn.quantize %arg1
//       CHECK:   %[[ROUNDED:.+]] = qnn.dequantize %[[CODES]]
//       CHECK:   return %arg0, %[[OTHER]], %[[ROUNDED]]
func.func @round_trips(%q: tensor<4xi8>, %x: tensor<4xf32>) -> (tensor<4xi8>, tensor<4xi8>, tensor<4xf32>) {
  %scale = qnn.constant dense<0.1> : tensor<f32>
  %zp = qnn.constant dense<3> : tensor<i8>
  %other = qnn.constant dense<4> : tensor<i8>
  %0 = qnn.dequantize %q, %scale, %zp : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  %1 = qnn.quantize %0, %scale, %zp : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  %2 = qnn.quantize %0, %scale, %other : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  %3 = qnn.quantize %x, %scale, %zp : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  %4 = qnn.dequantize %3, %scale, %zp : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  return %1, %2, %4 : tensor<4xi8>, tensor<4xi8>, tensor<4xf32>
}

// Weights stay codes, for the integer kernels.
// CHECK-LABEL: @dequantize_folds_only_scalars(
//       CHECK:   %[[SCALAR:.+]] = qnn.constant dense<-1.275000e+02> : tensor<f32>
//       CHECK:   %[[WEIGHTS:.+]] = qnn.dequantize
//       CHECK:   return %[[SCALAR]], %[[WEIGHTS]]
func.func @dequantize_folds_only_scalars() -> (tensor<f32>, tensor<2xf32>) {
  %scalar = qnn.constant dense<-128> : tensor<i8>
  %weights = qnn.constant dense<[1, 2]> : tensor<2xi8>
  %scale = qnn.constant dense<0.5> : tensor<f32>
  %zp = qnn.constant dense<127> : tensor<i8>
  %0 = qnn.dequantize %scalar, %scale, %zp : (tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<f32>
  %1 = qnn.dequantize %weights, %scale, %zp : (tensor<2xi8>, tensor<f32>, tensor<i8>) -> tensor<2xf32>
  return %0, %1 : tensor<f32>, tensor<2xf32>
}

// CHECK-LABEL: @requantize_constant(
//       CHECK:   qnn.constant dense<[5, 11, 30]> : tensor<3xui8>
func.func @requantize_constant() -> tensor<3xui8> {
  %x = qnn.constant dense<[-50, 11, 2147483647]> : tensor<3xi32>
  %half = qnn.constant dense<0.5> : tensor<f32>
  %from = qnn.constant dense<2> : tensor<i32>
  %to = qnn.constant dense<5> : tensor<ui8>
  %bias = qnn.constant dense<4> : tensor<i32>
  %0 = qnn.requantize float_even %x, %half, %from, %to, %bias {min = 5, max = 30} : (tensor<3xi32>, tensor<f32>, tensor<i32>, tensor<ui8>, tensor<i32>) -> tensor<3xui8>
  return %0 : tensor<3xui8>
}

// CHECK-LABEL: @requantize_by_one(
//       CHECK:   %[[CLAMPED:.+]] = qnn.requantize {{.+}} {min = 3 : i64}
//       CHECK:   return %arg0, %[[CLAMPED]]
func.func @requantize_by_one(%x: tensor<4xi8>) -> (tensor<4xi8>, tensor<4xi8>) {
  %one = qnn.constant dense<1.0> : tensor<f32>
  %zp = qnn.constant dense<3> : tensor<i8>
  %0 = qnn.requantize float_even %x, %one, %zp, %zp : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  %1 = qnn.requantize float_even %x, %one, %zp, %zp {min = 3} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return %0, %1 : tensor<4xi8>, tensor<4xi8>
}

// Adding +0 changes -0, and multiplying by one may broadcast.
// CHECK-LABEL: @identities(
//       CHECK:   %[[PLUS:.+]] = qnn.add %arg0
//       CHECK:   %[[SPREAD:.+]] = qnn.mul %arg0
//       CHECK:   return %arg0, %[[PLUS]], %arg0, %[[SPREAD]]
func.func @identities(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2x4xf32>) {
  %minus = qnn.constant dense<-0.0> : tensor<f32>
  %plus = qnn.constant dense<0.0> : tensor<f32>
  %one = qnn.constant dense<1.0> : tensor<f32>
  %ones = qnn.constant dense<1.0> : tensor<2x1xf32>
  %0 = qnn.add %minus, %x : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = qnn.add %x, %plus : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %2 = qnn.mul %x, %one : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %3 = qnn.mul %x, %ones : (tensor<4xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
  return %0, %1, %2, %3 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2x4xf32>
}

// CHECK-LABEL: @division_needs_an_exact_inverse(
//       CHECK:   %[[QUARTER:.+]] = qnn.constant dense<2.500000e-01>
//       CHECK:   qnn.mul %arg0, %[[QUARTER]]
//       CHECK:   qnn.elementwise div %arg0
func.func @division_needs_an_exact_inverse(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %four = qnn.constant dense<4.0> : tensor<f32>
  %three = qnn.constant dense<3.0> : tensor<f32>
  %0 = qnn.elementwise div %x, %four : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  %1 = qnn.elementwise div %x, %three : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0, %1 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @cube(
//  CHECK-NEXT:   %[[SQUARE:.+]] = qnn.mul %arg0, %arg0
//  CHECK-NEXT:   qnn.mul %[[SQUARE]], %arg0
func.func @cube(%x: tensor<4xf32>) -> tensor<4xf32> {
  %three = qnn.constant dense<3.0> : tensor<f32>
  %0 = qnn.elementwise pow %x, %three : (tensor<4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @casts(
//       CHECK:   %[[WRAPPED:.+]] = qnn.constant dense<[1, 255]> : tensor<2xui8>
//       CHECK:   %[[SATURATED:.+]] = qnn.cast %arg1
//       CHECK:   return %[[WRAPPED]], %arg0, %[[SATURATED]]
func.func @casts(%x: tensor<4xf32>, %y: tensor<4xf8E5M2>) -> (tensor<2xui8>, tensor<4xf32>, tensor<4xf8E5M2>) {
  %c = qnn.constant dense<[257, -1]> : tensor<2xi32>
  %0 = qnn.cast %c : (tensor<2xi32>) -> tensor<2xui8>
  %1 = qnn.cast %x : (tensor<4xf32>) -> tensor<4xf32>
  %2 = qnn.cast %y : (tensor<4xf8E5M2>) -> tensor<4xf8E5M2>
  return %0, %1, %2 : tensor<2xui8>, tensor<4xf32>, tensor<4xf8E5M2>
}

// CHECK-LABEL: @views_that_change_nothing(
//  CHECK-NEXT:   return %arg0
func.func @views_that_change_nothing(%x: tensor<2x3xi8>, %v: tensor<i8>) -> tensor<2x3xi8> {
  %0 = qnn.reshape %x : (tensor<2x3xi8>) -> tensor<6xi8>
  %1 = qnn.reshape %0 : (tensor<6xi8>) -> tensor<2x3xi8>
  %2 = qnn.transpose %1 {permutation = array<i64: 1, 0>} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %3 = qnn.transpose %2 {permutation = array<i64: 1, 0>} : (tensor<3x2xi8>) -> tensor<2x3xi8>
  %4 = qnn.broadcast %3 : (tensor<2x3xi8>) -> tensor<2x3xi8>
  %5 = qnn.slice %4 {starts = affine_map<() -> (0, 0)>, steps = array<i64: 1, 1>} : (tensor<2x3xi8>) -> tensor<2x3xi8>
  %6 = qnn.concat %5 {axis = 0} : (tensor<2x3xi8>) -> tensor<2x3xi8>
  %7 = qnn.pad %6, %v {low = array<i64: 0, 0>} : (tensor<2x3xi8>, tensor<i8>) -> tensor<2x3xi8>
  return %7 : tensor<2x3xi8>
}

// CHECK-LABEL: @views_that_keep_only_the_type(
//  CHECK-NEXT:   qnn.transpose
//  CHECK-NEXT:   qnn.slice
func.func @views_that_keep_only_the_type(%x: tensor<2x2xi8>) -> tensor<2x2xi8> {
  %0 = qnn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x2xi8>) -> tensor<2x2xi8>
  %1 = qnn.slice %0 {starts = affine_map<() -> (0, 1)>, steps = array<i64: 1, -1>} : (tensor<2x2xi8>) -> tensor<2x2xi8>
  return %1 : tensor<2x2xi8>
}

// CHECK-LABEL: @views_compose(
//  CHECK-NEXT:   %[[T:.+]] = qnn.transpose %arg0 {permutation = array<i64: 1, 2, 0>}
//  CHECK-NEXT:   qnn.broadcast %[[T]] : (tensor<3x4x1xi8>) -> tensor<2x3x4x5xi8>
func.func @views_compose(%x: tensor<1x3x4xi8>) -> tensor<2x3x4x5xi8> {
  %0 = qnn.transpose %x {permutation = array<i64: 1, 0, 2>} : (tensor<1x3x4xi8>) -> tensor<3x1x4xi8>
  %1 = qnn.transpose %0 {permutation = array<i64: 0, 2, 1>} : (tensor<3x1x4xi8>) -> tensor<3x4x1xi8>
  %2 = qnn.broadcast %1 : (tensor<3x4x1xi8>) -> tensor<3x4x5xi8>
  %3 = qnn.broadcast %2 : (tensor<3x4x5xi8>) -> tensor<2x3x4x5xi8>
  return %3 : tensor<2x3x4x5xi8>
}

// CHECK-LABEL: @views_of_a_constant(
//  CHECK-NEXT:   qnn.constant dense<{{\[}}[3, 6], [1, 4]]> : tensor<2x2xi8>
//  CHECK-NEXT:   return
func.func @views_of_a_constant() -> tensor<2x2xi8> {
  %c = qnn.constant dense<[1, 2, 3, 4, 5, 6]> : tensor<6xi8>
  %0 = qnn.reshape %c : (tensor<6xi8>) -> tensor<2x3xi8>
  %1 = qnn.transpose %0 {permutation = array<i64: 1, 0>} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %2 = qnn.slice %1 {starts = affine_map<() -> (2, 0)>, steps = array<i64: -2, 1>} : (tensor<3x2xi8>) -> tensor<2x2xi8>
  return %2 : tensor<2x2xi8>
}

// CHECK-LABEL: @elided_weights_do_not_fold(
//       CHECK:   qnn.transpose
func.func @elided_weights_do_not_fold() -> tensor<3x2xi8> {
  %c = qnn.constant dense_resource<elided> : tensor<2x3xi8>
  %0 = qnn.transpose %c {permutation = array<i64: 1, 0>} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  return %0 : tensor<3x2xi8>
}

// CHECK-LABEL: @require_stays(
//  CHECK-NEXT:   qnn.require
func.func @require_stays() {
  qnn.require affine_map<()[s0] -> (512 - s0)>, "too long"
  return
}
