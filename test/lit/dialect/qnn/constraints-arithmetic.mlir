// RUN: qnn-opt %s -split-input-file -verify-diagnostics

// In each function the last op is just past a constraint, and those before it are just within.

func.func @add_c1(%a: tensor<2x4xf32>, %b: tensor<2x1xf32>, %c: tensor<2xf32>) {
  %0 = qnn.add %a, %b : (tensor<2x4xf32>, tensor<2x1xf32>) -> tensor<2x4xf32>
  // expected-error @+1 {{(C1) rhs must broadcast to [2, 4], got [2]}}
  %1 = qnn.add %a, %c : (tensor<2x4xf32>, tensor<2xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @add_c1_symbolic(%a: tensor<?xf32, affine_map<()[s0] -> (s0)>>, %b: tensor<1xf32>, %c: tensor<4xf32>) {
  %0 = qnn.add %a, %b : (tensor<?xf32, affine_map<()[s0] -> (s0)>>, tensor<1xf32>) -> tensor<?xf32, affine_map<()[s0] -> (s0)>>
  // expected-error @+1 {{(C1) rhs must broadcast to [4], got [s0]}}
  %1 = qnn.add %c, %a : (tensor<4xf32>, tensor<?xf32, affine_map<()[s0] -> (s0)>>) -> tensor<4xf32>
  return
}

// -----

func.func @add_c2_mixed(%a: tensor<4xi32>, %b: tensor<4xi8>) {
  %0 = qnn.add %a, %a : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  // expected-error @+1 {{(C2) lhs and rhs must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.add %b, %a : (tensor<4xi8>, tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @add_c2_narrow(%a: tensor<4xf64>, %b: tensor<4xf16>) {
  %0 = qnn.add %a, %a : (tensor<4xf64>, tensor<4xf64>) -> tensor<4xf64>
  // expected-error @+1 {{(C2) elements must be integers, f32 or f64, got 'f16'}}
  %1 = qnn.add %b, %b : (tensor<4xf16>, tensor<4xf16>) -> tensor<4xf16>
  return
}

// -----

func.func @mul_c1(%a: tensor<1x4xf32>, %b: tensor<f32>) {
  %0 = qnn.mul %a, %b : (tensor<1x4xf32>, tensor<f32>) -> tensor<1x4xf32>
  // expected-error @+1 {{(C1) lhs must broadcast to [4], got [1, 4]}}
  %1 = qnn.mul %a, %b : (tensor<1x4xf32>, tensor<f32>) -> tensor<4xf32>
  return
}

// -----

func.func @mul_c2(%a: tensor<4xi8>) {
  %0 = qnn.mul %a, %a : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) lhs and result must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.mul %a, %a : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi32>
  return
}

// -----

func.func @elementwise_c1(%a: tensor<4xf32>, %b: tensor<1xf32>, %c: tensor<2xf32>) {
  %0 = qnn.elementwise sub %a, %b : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  // expected-error @+1 {{(C1) each operand must broadcast to [4], got [2]}}
  %1 = qnn.elementwise sub %a, %c : (tensor<4xf32>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @elementwise_c2_mixed(%a: tensor<4xi8>, %b: tensor<4xui8>) {
  %0 = qnn.elementwise max %a, %a : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) the first and second operand must have one element type, got 'i8' and 'ui8'}}
  %1 = qnn.elementwise max %a, %b : (tensor<4xi8>, tensor<4xui8>) -> tensor<4xi8>
  return
}

// -----

func.func @elementwise_c2_result(%a: tensor<4xf32>) {
  %0 = qnn.elementwise neg %a : (tensor<4xf32>) -> tensor<4xf32>
  // expected-error @+1 {{(C2) the operands and result must have one element type, got 'f32' and 'f64'}}
  %1 = qnn.elementwise neg %a : (tensor<4xf32>) -> tensor<4xf64>
  return
}

// -----

func.func @elementwise_c2_polynomial(%a: tensor<4xf32>, %b: tensor<4xf64>) {
  %0 = qnn.elementwise exp %a : (tensor<4xf32>) -> tensor<4xf32>
  // expected-error @+1 {{(C2) exp does not accept 'f64'}}
  %1 = qnn.elementwise exp %b : (tensor<4xf64>) -> tensor<4xf64>
  return
}

// -----

func.func @elementwise_c2_float(%a: tensor<4xf64>, %b: tensor<4xi32>) {
  %0 = qnn.elementwise sqrt %a : (tensor<4xf64>) -> tensor<4xf64>
  // expected-error @+1 {{(C2) sqrt does not accept 'i32'}}
  %1 = qnn.elementwise sqrt %b : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @elementwise_c2_bitwise(%a: tensor<4xi1>, %b: tensor<4xf32>) {
  %0 = qnn.elementwise not %a : (tensor<4xi1>) -> tensor<4xi1>
  // expected-error @+1 {{(C2) not does not accept 'f32'}}
  %1 = qnn.elementwise not %b : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @elementwise_c2_narrow(%a: tensor<4xi1>, %b: tensor<4xbf16>) {
  %0 = qnn.elementwise select %a, %b, %b : (tensor<4xi1>, tensor<4xbf16>, tensor<4xbf16>) -> tensor<4xbf16>
  // expected-error @+1 {{(C2) abs does not accept 'bf16'}}
  %1 = qnn.elementwise abs %b : (tensor<4xbf16>) -> tensor<4xbf16>
  return
}

// -----

func.func @elementwise_c2_comparison(%a: tensor<4xi8>) {
  %0 = qnn.elementwise less %a, %a : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi1>
  // expected-error @+1 {{(C2) result must be i1, got 'i8'}}
  %1 = qnn.elementwise less %a, %a : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @elementwise_c2_condition(%a: tensor<i1>, %b: tensor<4xi8>, %c: tensor<i8>) {
  %0 = qnn.elementwise select %a, %b, %b : (tensor<i1>, tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) the condition must be i1, got 'i8'}}
  %1 = qnn.elementwise select %c, %b, %b : (tensor<i8>, tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @elementwise_c3(%a: tensor<4xf32>) {
  %0 = qnn.elementwise sub %a, %a : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  // expected-error @+1 {{(C3) sub takes 2 operands, got 1}}
  %1 = qnn.elementwise sub %a : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @cast_c1(%a: tensor<4xi8>) {
  %0 = qnn.cast %a : (tensor<4xi8>) -> tensor<4xf32>
  // expected-error @+1 {{(C1) result must have shape [4], got [2, 2]}}
  %1 = qnn.cast %a : (tensor<4xi8>) -> tensor<2x2xf32>
  return
}

// -----

func.func @cast_c2(%a: tensor<4xf8E8M0FNU>, %b: tensor<4xf32>) {
  %0 = qnn.cast %a : (tensor<4xf8E8M0FNU>) -> tensor<4xf32>
  // expected-error @+1 {{(C2) result must not be f8E8M0FNU}}
  %1 = qnn.cast %b : (tensor<4xf32>) -> tensor<4xf8E8M0FNU>
  return
}

// -----

func.func @conv_c1_accumulator(%a: tensor<1x5x2xui8>, %b: tensor<4x3x2xi8>, %c: tensor<ui8>, %d: tensor<i8>) {
  %0 = qnn.conv %a, %b zero_points(%c, %d) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xui8>, tensor<4x3x2xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x3x4xi32>
  // expected-error @+1 {{(C1) the accumulator must be i32, got 'i16'}}
  %1 = qnn.conv %a, %b zero_points(%c, %d) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xui8>, tensor<4x3x2xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x3x4xi16>
  return
}

// -----

func.func @conv_c1_operands(%a: tensor<1x5x2xi8>, %b: tensor<4x3x2xui8>, %c: tensor<i8>, %d: tensor<ui8>, %e: tensor<1x5x2xi16>, %f: tensor<i16>) {
  %0 = qnn.conv %a, %b zero_points(%c, %d) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi8>, tensor<4x3x2xui8>, tensor<i8>, tensor<ui8>) -> tensor<1x3x4xi32>
  // expected-error @+1 {{(C1) operands with zero points must be i8 or ui8, got 'i16' and 'ui8'}}
  %1 = qnn.conv %e, %b zero_points(%f, %d) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi16>, tensor<4x3x2xui8>, tensor<i16>, tensor<ui8>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @conv_c1_zero_point(%a: tensor<1x5x2xui8>, %b: tensor<4x3x2xi8>, %c: tensor<ui8>, %d: tensor<i8>) {
  %0 = qnn.conv %a, %b zero_points(%c, %d) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xui8>, tensor<4x3x2xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x3x4xi32>
  // expected-error @+1 {{(C1) an operand and its zero point must have one element type, got 'i8' and 'ui8'}}
  %1 = qnn.conv %a, %b zero_points(%c, %c) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xui8>, tensor<4x3x2xi8>, tensor<ui8>, tensor<ui8>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @conv_c1_float(%a: tensor<1x5x2xf64>, %b: tensor<4x3x2xf64>, %c: tensor<1x5x2xi32>, %d: tensor<4x3x2xi32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf64>, tensor<4x3x2xf64>) -> tensor<1x3x4xf64>
  // expected-error @+1 {{(C1) operands without zero points must be f32 or f64, got 'i32'}}
  %1 = qnn.conv %c, %d {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi32>, tensor<4x3x2xi32>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @conv_c2_input(%a: tensor<1x5x2xi8>, %b: tensor<4x3x2xi8>, %c: tensor<i8>, %d: tensor<2xi8>) {
  %0 = qnn.conv %a, %b zero_points(%c, %c) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi8>, tensor<4x3x2xi8>, tensor<i8>, tensor<i8>) -> tensor<1x3x4xi32>
  // expected-error @+1 {{(C2) input_zero_point must have shape [], got [2]}}
  %1 = qnn.conv %a, %b zero_points(%d, %c) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi8>, tensor<4x3x2xi8>, tensor<2xi8>, tensor<i8>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @conv_c2_weights(%a: tensor<1x5x2xi8>, %b: tensor<4x3x2xi8>, %c: tensor<i8>, %d: tensor<4xi8>, %e: tensor<2xi8>) {
  %0 = qnn.conv %a, %b zero_points(%c, %d) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi8>, tensor<4x3x2xi8>, tensor<i8>, tensor<4xi8>) -> tensor<1x3x4xi32>
  // expected-error @+1 {{(C2) weights_zero_point must have shape [4], got [2]}}
  %1 = qnn.conv %a, %b zero_points(%c, %e) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xi8>, tensor<4x3x2xi8>, tensor<i8>, tensor<2xi8>) -> tensor<1x3x4xi32>
  return
}

// -----

func.func @conv_c3_stride(%a: tensor<1x5x2xf32>, %b: tensor<4x3x2xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  // expected-error @+1 {{(C3) each of the 1 spatial axes needs}}
  %1 = qnn.conv %a, %b {strides = array<i64: 0>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @conv_c3_dilation(%a: tensor<1x5x2xf32>, %b: tensor<4x3x2xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 2>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x1x4xf32>
  // expected-error @+1 {{(C3) each of the 1 spatial axes needs}}
  %1 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 0>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x5x4xf32>
  return
}

// -----

func.func @conv_c3_pad(%a: tensor<1x5x2xf32>, %b: tensor<4x3x2xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 1>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x4x4xf32>
  // expected-error @+1 {{(C3) each of the 1 spatial axes needs}}
  %1 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: -1, 1>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @conv_c3_count(%a: tensor<1x5x2xf32>, %b: tensor<4x3x2xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  // expected-error @+1 {{(C3) each of the 1 spatial axes needs}}
  %1 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @conv_c4_empty(%a: tensor<1x5x2xf32>, %b: tensor<1x3x2xf32>, %c: tensor<0x3x2xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<1x3x2xf32>) -> tensor<1x3x1xf32>
  // expected-error @+1 {{(C4) weights must have a static, non-empty shape}}
  %1 = qnn.conv %a, %c {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<0x3x2xf32>) -> tensor<1x3x0xf32>
  return
}

// -----

func.func @conv_c4_symbolic(%a: tensor<?x5x2xf32, affine_map<()[s0] -> (s0, 5, 2)>>, %b: tensor<4x3x2xf32>, %c: tensor<1x5x2xf32>, %d: tensor<?x3x2xf32, affine_map<()[s0] -> (s0, 3, 2)>>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<?x5x2xf32, affine_map<()[s0] -> (s0, 5, 2)>>, tensor<4x3x2xf32>) -> tensor<?x3x4xf32, affine_map<()[s0] -> (s0, 3, 4)>>
  // expected-error @+1 {{(C4) weights must have a static, non-empty shape}}
  %1 = qnn.conv %c, %d {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<?x3x2xf32, affine_map<()[s0] -> (s0, 3, 2)>>) -> tensor<1x3x?xf32, affine_map<()[s0] -> (1, 3, s0)>>
  return
}

// -----

func.func @conv_c4_groups(%a: tensor<1x5x2xf32>, %b: tensor<4x3x1xf32>, %c: tensor<1x5x3xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, groups = 2} : (tensor<1x5x2xf32>, tensor<4x3x1xf32>) -> tensor<1x3x4xf32>
  // expected-error @+1 {{(C4) groups must divide the 4 output channels, got 3}}
  %1 = qnn.conv %c, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, groups = 3} : (tensor<1x5x3xf32>, tensor<4x3x1xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @conv_c4_channels(%a: tensor<1x5x2xf32>, %b: tensor<4x3x2xf32>, %c: tensor<1x5x3xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  // expected-error @+1 {{(C4) input must have 2 channels, got shape [1, 5, 3]}}
  %1 = qnn.conv %c, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x5x3xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @conv_c5(%a: tensor<1x?x2xf32, affine_map<()[s0] -> (1, s0, 2)>>, %b: tensor<4x3x2xf32>, %c: tensor<1x6x2xf32>) {
  %0 = qnn.conv %a, %b {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x?x2xf32, affine_map<()[s0] -> (1, s0, 2)>>, tensor<4x3x2xf32>) -> tensor<1x?x4xf32, affine_map<()[s0] -> (1, (s0 - 1) floordiv 2, 4)>>
  %1 = qnn.conv %c, %b {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x6x2xf32>, tensor<4x3x2xf32>) -> tensor<1x2x4xf32>
  // expected-error @+1 {{(C5) result must have shape [1, 2, 4], got [1, 3, 4]}}
  %2 = qnn.conv %c, %b {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (tensor<1x6x2xf32>, tensor<4x3x2xf32>) -> tensor<1x3x4xf32>
  return
}

// -----

func.func @matmul_c1_zero_points(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>, %c: tensor<i8>, %d: tensor<2x3xi32>, %e: tensor<3x4xi32>) {
  %0 = qnn.matmul %a, %b zero_points(%c, %c) : (tensor<2x3xi8>, tensor<3x4xi8>, tensor<i8>, tensor<i8>) -> tensor<2x4xi32>
  %1 = qnn.matmul %d, %e : (tensor<2x3xi32>, tensor<3x4xi32>) -> tensor<2x4xi32>
  // expected-error @+1 {{(C1) operands without zero points must be f32 or f64, or integers of 32 or 64 bits, got 'i8'}}
  %2 = qnn.matmul %a, %b : (tensor<2x3xi8>, tensor<3x4xi8>) -> tensor<2x4xi32>
  return
}

// -----

func.func @matmul_c1_accumulator(%a: tensor<2x3xui8>, %b: tensor<3x4xui8>, %c: tensor<ui8>) {
  %0 = qnn.matmul %a, %b zero_points(%c, %c) : (tensor<2x3xui8>, tensor<3x4xui8>, tensor<ui8>, tensor<ui8>) -> tensor<2x4xi32>
  // expected-error @+1 {{(C1) the accumulator must be i32, got 'ui32'}}
  %1 = qnn.matmul %a, %b zero_points(%c, %c) : (tensor<2x3xui8>, tensor<3x4xui8>, tensor<ui8>, tensor<ui8>) -> tensor<2x4xui32>
  return
}

// -----

func.func @matmul_c1_mixed(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<3x4xf64>) {
  %0 = qnn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  // expected-error @+1 {{(C1) the first and second operand must have one element type, got 'f32' and 'f64'}}
  %1 = qnn.matmul %a, %c : (tensor<2x3xf32>, tensor<3x4xf64>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_c2_lhs(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>, %c: tensor<2x1xi8>, %d: tensor<i8>, %e: tensor<3xi8>) {
  %0 = qnn.matmul %a, %b zero_points(%c, %d) : (tensor<2x3xi8>, tensor<3x4xi8>, tensor<2x1xi8>, tensor<i8>) -> tensor<2x4xi32>
  // expected-error @+1 {{(C2) lhs_zero_point must broadcast to [2, 1], got [3]}}
  %1 = qnn.matmul %a, %b zero_points(%e, %d) : (tensor<2x3xi8>, tensor<3x4xi8>, tensor<3xi8>, tensor<i8>) -> tensor<2x4xi32>
  return
}

// -----

func.func @matmul_c2_rhs(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>, %c: tensor<i8>, %d: tensor<4xi8>, %e: tensor<3x1xi8>) {
  %0 = qnn.matmul %a, %b zero_points(%c, %d) : (tensor<2x3xi8>, tensor<3x4xi8>, tensor<i8>, tensor<4xi8>) -> tensor<2x4xi32>
  // expected-error @+1 {{(C2) rhs_zero_point must broadcast to [1, 4], got [3, 1]}}
  %1 = qnn.matmul %a, %b zero_points(%c, %e) : (tensor<2x3xi8>, tensor<3x4xi8>, tensor<i8>, tensor<3x1xi8>) -> tensor<2x4xi32>
  return
}

// -----

func.func @matmul_c3_rank(%a: tensor<1x3xf32>, %b: tensor<3x4xf32>, %c: tensor<3xf32>) {
  %0 = qnn.matmul %a, %b : (tensor<1x3xf32>, tensor<3x4xf32>) -> tensor<1x4xf32>
  // expected-error @+1 {{(C3) the operands must have rank 2 or more, got 1 and 2}}
  %1 = qnn.matmul %c, %b : (tensor<3xf32>, tensor<3x4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @matmul_c3_depth(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x1xf32>) {
  %0 = qnn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  // expected-error @+1 {{(C3) the operands must agree on K, got [2, 1] and [3, 4]}}
  %1 = qnn.matmul %c, %b : (tensor<2x1xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_c4_batch(%a: tensor<5x1x2x3xf32>, %b: tensor<6x3x4xf32>, %c: tensor<5x2x3xf32>) {
  %0 = qnn.matmul %a, %b : (tensor<5x1x2x3xf32>, tensor<6x3x4xf32>) -> tensor<5x6x2x4xf32>
  // expected-error @+1 {{(C4) the batch shapes must broadcast}}
  %1 = qnn.matmul %c, %b : (tensor<5x2x3xf32>, tensor<6x3x4xf32>) -> tensor<5x2x4xf32>
  return
}

// -----

func.func @matmul_c4_result(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) {
  %0 = qnn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  // expected-error @+1 {{(C4) result must have shape [2, 4], got [4, 2]}}
  %1 = qnn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @pool_c1(%a: tensor<1x5x2xi32>, %b: tensor<1x5x2xi8>) {
  %0 = qnn.pool sum %a {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 2>} : (tensor<1x5x2xi32>) -> tensor<1x4x2xi32>
  // expected-error @+1 {{(C1) input and result must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.pool sum %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 2>} : (tensor<1x5x2xi8>) -> tensor<1x4x2xi32>
  return
}

// -----

func.func @pool_c2(%a: tensor<1x5x2xi8>) {
  %0 = qnn.pool min %a {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 2>} : (tensor<1x5x2xi8>) -> tensor<1x4x2xi8>
  // expected-error @+1 {{(C2) combiner must not be replace}}
  %1 = qnn.pool replace %a {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 2>} : (tensor<1x5x2xi8>) -> tensor<1x4x2xi8>
  return
}

// -----

func.func @pool_c3(%a: tensor<1x5x2xi8>) {
  %0 = qnn.pool max %a {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 1>} : (tensor<1x5x2xi8>) -> tensor<1x5x2xi8>
  // expected-error @+1 {{(C3) each of the 1 spatial axes needs}}
  %1 = qnn.pool max %a {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 0>} : (tensor<1x5x2xi8>) -> tensor<1x6x2xi8>
  return
}

// -----

func.func @pool_c3_long_stride(%a: tensor<1x5x2xi8>) {
  %0 = qnn.pool max %a {strides = array<i64: 16777216>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 1>} : (tensor<1x5x2xi8>) -> tensor<1x1x2xi8>
  // expected-error @+1 {{(C3) each of the 1 spatial axes needs}}
  %1 = qnn.pool max %a {strides = array<i64: 16777217>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 1>} : (tensor<1x5x2xi8>) -> tensor<1x1x2xi8>
  return
}

// -----

func.func @pool_c3_padded_size(%a: tensor<1x1x65536xi8>) {
  %0 = qnn.pool max %a {strides = array<i64: 16777216>, dilations = array<i64: 1>, pads = array<i64: 0, 16777215>, window = array<i64: 1>} : (tensor<1x1x65536xi8>) -> tensor<1x1x65536xi8>
  // expected-error @+1 {{(C3) the padded input must have at most 2^40 elements}}
  %1 = qnn.pool max %a {strides = array<i64: 16777216>, dilations = array<i64: 1>, pads = array<i64: 0, 16777216>, window = array<i64: 1>} : (tensor<1x1x65536xi8>) -> tensor<1x2x65536xi8>
  return
}

// -----

func.func @pool_c5(%a: tensor<1x5x2xi8>) {
  %0 = qnn.pool max %a {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, window = array<i64: 2>} : (tensor<1x5x2xi8>) -> tensor<1x2x2xi8>
  // expected-error @+1 {{(C5) result must have shape [1, 3, 2], got [1, 2, 2]}}
  %1 = qnn.pool max %a {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 0, 1>, window = array<i64: 2>} : (tensor<1x5x2xi8>) -> tensor<1x2x2xi8>
  return
}

// -----

func.func @reduce_c1(%a: tensor<4xf32>, %b: tensor<4xf16>) {
  %0 = qnn.reduce sum %a {axes = array<i64: 0>} : (tensor<4xf32>) -> tensor<1xf32>
  // expected-error @+1 {{(C1) elements must be integers, f32 or f64, got 'f16'}}
  %1 = qnn.reduce sum %b {axes = array<i64: 0>} : (tensor<4xf16>) -> tensor<1xf16>
  return
}

// -----

func.func @reduce_c2(%a: tensor<4xf32>) {
  %0 = qnn.reduce product %a {axes = array<i64: 0>} : (tensor<4xf32>) -> tensor<1xf32>
  // expected-error @+1 {{(C2) combiner must not be replace}}
  %1 = qnn.reduce replace %a {axes = array<i64: 0>} : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @reduce_c3_range(%a: tensor<2x4xf32>) {
  %0 = qnn.reduce sum %a {axes = array<i64: 1>} : (tensor<2x4xf32>) -> tensor<2x1xf32>
  // expected-error @+1 {{(C3) axis must be in [0, 2), got 2}}
  %1 = qnn.reduce sum %a {axes = array<i64: 2>} : (tensor<2x4xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @reduce_c3_order(%a: tensor<2x4xf32>) {
  %0 = qnn.reduce sum %a {axes = array<i64: 0, 1>} : (tensor<2x4xf32>) -> tensor<1x1xf32>
  // expected-error @+1 {{(C3) axes must increase}}
  %1 = qnn.reduce sum %a {axes = array<i64: 1, 1>} : (tensor<2x4xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @reduce_c3_interleaved(%a: tensor<2x4xf32>) {
  %0 = qnn.reduce sum %a {axes = array<i64: 1>, interleaved} : (tensor<2x4xf32>) -> tensor<2x1xf32>
  // expected-error @+1 {{(C3) an interleaved reduction must be along just the last axis}}
  %1 = qnn.reduce sum %a {axes = array<i64: 0>, interleaved} : (tensor<2x4xf32>) -> tensor<1x4xf32>
  return
}

// -----

func.func @reduce_c4(%a: tensor<2x4xf32>) {
  %0 = qnn.reduce sum %a {axes = array<i64: 1>} : (tensor<2x4xf32>) -> tensor<2x1xf32>
  // expected-error @+1 {{(C4) result must have shape [2, 1], got [2]}}
  %1 = qnn.reduce sum %a {axes = array<i64: 1>} : (tensor<2x4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @cumsum_c1_rank(%a: tensor<1xf32>, %b: tensor<f32>) {
  %0 = qnn.cumsum %a : (tensor<1xf32>) -> tensor<1xf32>
  // expected-error @+1 {{(C1) input must have rank 1 or more}}
  %1 = qnn.cumsum %b : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @cumsum_c1_type(%a: tensor<4xi8>) {
  %0 = qnn.cumsum %a : (tensor<4xi8>) -> tensor<4xi8>
  // expected-error @+1 {{(C1) input and result must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.cumsum %a : (tensor<4xi8>) -> tensor<4xi32>
  return
}

// -----

func.func @argsort_c1(%a: tensor<4xi64>, %b: tensor<4xi32>) {
  %0 = qnn.argsort %a : (tensor<4xi64>) -> tensor<4xi64>
  // expected-error @+1 {{(C1) input must be i64, f32 or f64, got 'i32'}}
  %1 = qnn.argsort %b : (tensor<4xi32>) -> tensor<4xi64>
  return
}

// -----

func.func @argsort_c2(%a: tensor<4xf32>) {
  %0 = qnn.argsort %a {descending} : (tensor<4xf32>) -> tensor<4xi64>
  // expected-error @+1 {{(C2) result must be i64, got 'i32'}}
  %1 = qnn.argsort %a {descending} : (tensor<4xf32>) -> tensor<4xi32>
  return
}

// -----

func.func @suppress_c1(%b: tensor<2x9x5xf32>, %c: tensor<2xi64>, %t: tensor<f32>, %l: tensor<i64>) {
  // expected-error @+1 {{(C1) boxes must have shape [2, 9, 4], got [2, 9, 5]}}
  %y = qnn.suppress %b, %c, %t, %l : (tensor<2x9x5xf32>, tensor<2xi64>, tensor<f32>, tensor<i64>) -> tensor<2x9xi1>
  return
}

// -----

func.func @suppress_c2(%b: tensor<2x9x4xf32>, %c: tensor<1xi64>, %t: tensor<f32>, %l: tensor<i64>) {
  // expected-error @+1 {{(C2) counts must have shape [2], got [1]}}
  %y = qnn.suppress %b, %c, %t, %l : (tensor<2x9x4xf32>, tensor<1xi64>, tensor<f32>, tensor<i64>) -> tensor<2x9xi1>
  return
}

// -----

func.func @suppress_c3(%b: tensor<2x9x4xf32>, %c: tensor<2xi64>, %t: tensor<f32>, %l: tensor<i32>) {
  // expected-error @+1 {{(C3) limit must have elements of type 'i64', got 'i32'}}
  %y = qnn.suppress %b, %c, %t, %l : (tensor<2x9x4xf32>, tensor<2xi64>, tensor<f32>, tensor<i32>) -> tensor<2x9xi1>
  return
}

// -----

func.func @suppress_c4(%b: tensor<2x9x4xf32>, %c: tensor<2xi64>, %t: tensor<f32>, %l: tensor<i64>) {
  // expected-error @+1 {{(C4) result must have shape [2, 9], got [9]}}
  %y = qnn.suppress %b, %c, %t, %l : (tensor<2x9x4xf32>, tensor<2xi64>, tensor<f32>, tensor<i64>) -> tensor<9xi1>
  return
}
