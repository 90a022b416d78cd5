// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx512-vnni" | FileCheck %s

// Each instruction takes one column of the window, so four results in two registers each need 24.
//    CHECK-LABEL: qnn_exec.routine
// CHECK-COUNT-24:   "llvm.x86.avx512.vpdpbusd.512"
//      CHECK-NOT:   vpdp
//          CHECK: qnn_exec.program @depthwise
func.func @depthwise(%x: tensor<1x6x6x32xui8>) -> tensor<1x4x4x32xi32> {
  %xz = qnn.constant dense<0> : tensor<ui8>
  %w = qnn.constant dense<-2> : tensor<32x3x3x1xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>, groups = 32}
      : (tensor<1x6x6x32xui8>, tensor<32x3x3x1xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x4x4x32xi32>
  return %y : tensor<1x4x4x32xi32>
}

// -----

// Four groups of four fill a register, so a row of the window takes three instructions for each result.
//    CHECK-LABEL: qnn_exec.routine
// CHECK-COUNT-12:   "llvm.x86.avx512.vpdpbusd.512"
//      CHECK-NOT:   vpdp
//          CHECK: qnn_exec.program @narrow_groups
func.func @narrow_groups(%x: tensor<1x6x6x32xui8>) -> tensor<1x4x4x32xi32> {
  %w = qnn.constant dense<-2> : tensor<32x3x3x4xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>, groups = 8}
      : (tensor<1x6x6x32xui8>, tensor<32x3x3x4xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x4x4x32xi32>
  return %y : tensor<1x4x4x32xi32>
}

// -----

// A residual add is two multiply-adds and no division.
//   CHECK-LABEL: qnn_exec.routine
//     CHECK-NOT:   arith.divf
// CHECK-COUNT-2:   math.fma
//     CHECK-NOT:   arith.divf
//         CHECK: qnn_exec.program @residual
func.func @residual(%a: tensor<1024x64xui8>, %b: tensor<1024x64xui8>) -> tensor<1024x64xui8> {
  %left = qnn.constant dense<0.0213> : tensor<f32>
  %right = qnn.constant dense<0.0371> : tensor<f32>
  %scale = qnn.constant dense<0.0557> : tensor<f32>
  %zero = qnn.constant dense<0> : tensor<ui8>
  %x = qnn.dequantize %a, %left, %zero : (tensor<1024x64xui8>, tensor<f32>, tensor<ui8>) -> tensor<1024x64xf32>
  %y = qnn.dequantize %b, %right, %zero : (tensor<1024x64xui8>, tensor<f32>, tensor<ui8>) -> tensor<1024x64xf32>
  %sum = qnn.add %x, %y : (tensor<1024x64xf32>, tensor<1024x64xf32>) -> tensor<1024x64xf32>
  %codes = qnn.quantize %sum, %scale, %zero : (tensor<1024x64xf32>, tensor<f32>, tensor<ui8>) -> tensor<1024x64xui8>
  return %codes : tensor<1024x64xui8>
}

// -----

// TFLite's rounding multiplies the even and the odd lanes where they lie, and four registers of
// codes become one.
//   CHECK-LABEL: qnn_exec.routine
// CHECK-COUNT-8:   arith.muli {{.*}} : vector<8xi64>
// CHECK-COUNT-2:   "llvm.x86.avx512.packssdw.512"
//         CHECK:   "llvm.x86.avx512.packsswb.512"
//         CHECK:   vector.store {{.*}} vector<64xi8>
//         CHECK: qnn_exec.program @fixed_point
func.func @fixed_point(%x: tensor<1x64xui8>) -> tensor<1x64xi8> {
  %w = qnn.constant dense<2> : tensor<64x64xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %none = qnn.constant dense<0> : tensor<i32>
  %multiplier = qnn.constant dense<0.003> : tensor<f64>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<1x64xui8>, tensor<64x64xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x64xi32>
  %codes = qnn.requantize fixed_double %y, %multiplier, %none, %wz : (tensor<1x64xi32>, tensor<f64>, tensor<i32>, tensor<i8>) -> tensor<1x64xi8>
  return %codes : tensor<1x64xi8>
}
