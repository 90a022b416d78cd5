// RUN: qnn-opt %s -split-input-file -verify-diagnostics

// In each function the last op is just past a constraint, and those before it are just within.

func.func @quantize_c1(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<i8>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C1) result must have shape [4], got [5]}}
  %1 = qnn.quantize %a, %b, %c : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<5xi8>
  return
}

// -----

func.func @quantize_c2_type(%a: tensor<4xf16>, %b: tensor<f16>, %c: tensor<i8>, %d: tensor<4xbf16>, %e: tensor<bf16>, %f: tensor<4xf64>, %g: tensor<f64>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<4xf16>, tensor<f16>, tensor<i8>) -> tensor<4xi8>
  %1 = qnn.quantize %d, %e, %c : (tensor<4xbf16>, tensor<bf16>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) scale must be f32, f16 or bf16, got 'f64'}}
  %2 = qnn.quantize %f, %g, %c : (tensor<4xf64>, tensor<f64>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize_c2_mixed(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<i8>, %d: tensor<f16>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) input and scale must have one element type, got 'f32' and 'f16'}}
  %1 = qnn.quantize %a, %d, %c : (tensor<4xf32>, tensor<f16>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize_c3_wide(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<ui16>, %d: tensor<i32>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<4xf32>, tensor<f32>, tensor<ui16>) -> tensor<4xui16>
  // expected-error @+1 {{(C3) result must be an integer of 2 to 16 bits, a float8 or a float4, got 'i32'}}
  %1 = qnn.quantize %a, %b, %d : (tensor<4xf32>, tensor<f32>, tensor<i32>) -> tensor<4xi32>
  return
}

// -----

func.func @quantize_c3_narrow(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<i2>, %d: tensor<i1>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<4xf32>, tensor<f32>, tensor<i2>) -> tensor<4xi2>
  // expected-error @+1 {{(C3) result must be an integer of 2 to 16 bits, a float8 or a float4, got 'i1'}}
  %1 = qnn.quantize %a, %b, %d : (tensor<4xf32>, tensor<f32>, tensor<i1>) -> tensor<4xi1>
  return
}

// -----

func.func @quantize_c3_float(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<f8E5M2>, %d: tensor<f4E2M1FN>, %e: tensor<f16>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<4xf32>, tensor<f32>, tensor<f8E5M2>) -> tensor<4xf8E5M2>
  %1 = qnn.quantize %a, %b, %d : (tensor<4xf32>, tensor<f32>, tensor<f4E2M1FN>) -> tensor<4xf4E2M1FN>
  // expected-error @+1 {{(C3) result must be an integer of 2 to 16 bits, a float8 or a float4, got 'f16'}}
  %2 = qnn.quantize %a, %b, %e : (tensor<4xf32>, tensor<f32>, tensor<f16>) -> tensor<4xf16>
  return
}

// -----

func.func @quantize_c4(%a: tensor<4xf32>, %b: tensor<f32>) {
  %c0 = qnn.constant dense<127> : tensor<i8>
  %c1 = qnn.constant dense<128> : tensor<ui8>
  %0 = qnn.quantize %a, %b, %c0 : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C4) zero_point and result must have one element type, got 'ui8' and 'i8'}}
  %1 = qnn.quantize %a, %b, %c1 : (tensor<4xf32>, tensor<f32>, tensor<ui8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize_c5_broadcast(%a: tensor<2x4xf32>, %b: tensor<2x1xf32>, %c: tensor<4xi8>, %d: tensor<2xf32>) {
  %0 = qnn.quantize %a, %b, %c : (tensor<2x4xf32>, tensor<2x1xf32>, tensor<4xi8>) -> tensor<2x4xi8>
  // expected-error @+1 {{(C5) a parameter must broadcast to [2, 4], got [2]}}
  %1 = qnn.quantize %a, %d, %c : (tensor<2x4xf32>, tensor<2xf32>, tensor<4xi8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @quantize_c5_axis(%a: tensor<2x4xf32>, %b: tensor<f32>, %c: tensor<i8>) {
  %0 = qnn.quantize %a, %b, %c {axis = 1} : (tensor<2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  // expected-error @+1 {{(C5) axis must be in [0, 2), got 2}}
  %1 = qnn.quantize %a, %b, %c {axis = 2} : (tensor<2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @quantize_c5_negative_axis(%a: tensor<2x4xf32>, %b: tensor<f32>, %c: tensor<i8>) {
  %0 = qnn.quantize %a, %b, %c {axis = 0} : (tensor<2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  // expected-error @+1 {{(C5) axis must be in [0, 2), got -1}}
  %1 = qnn.quantize %a, %b, %c {axis = -1} : (tensor<2x4xf32>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @quantize_c5_length(%a: tensor<2x4xf32>, %b: tensor<4xf32>, %c: tensor<4xi8>, %d: tensor<3xi8>) {
  %0 = qnn.quantize %a, %b, %c {axis = 1} : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xi8>) -> tensor<2x4xi8>
  // expected-error @+1 {{(C5) a parameter must have shape [4], got [3]}}
  %1 = qnn.quantize %a, %b, %d {axis = 1} : (tensor<2x4xf32>, tensor<4xf32>, tensor<3xi8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @quantize_c5_blocks(%a: tensor<2x5xf32>, %b: tensor<2x3xf32>, %c: tensor<i8>, %d: tensor<2x2xf32>) {
  %0 = qnn.quantize %a, %b, %c {axis = 1, block_size = 2} : (tensor<2x5xf32>, tensor<2x3xf32>, tensor<i8>) -> tensor<2x5xi8>
  // expected-error @+1 {{(C5) a parameter must have shape [2, 3], got [2, 2]}}
  %1 = qnn.quantize %a, %d, %c {axis = 1, block_size = 2} : (tensor<2x5xf32>, tensor<2x2xf32>, tensor<i8>) -> tensor<2x5xi8>
  return
}

// -----

func.func @quantize_c5_block_size(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<i8>) {
  %0 = qnn.quantize %a, %b, %c {axis = 0, block_size = 1} : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C5) block_size must be positive}}
  %1 = qnn.quantize %a, %b, %c {axis = 0, block_size = 0} : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize_c5_block_without_axis(%a: tensor<4xf32>, %b: tensor<f32>, %c: tensor<i8>) {
  %0 = qnn.quantize %a, %b, %c {axis = 0, block_size = 2} : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C5) block_size needs an axis}}
  %1 = qnn.quantize %a, %b, %c {block_size = 2} : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize_c6(%a: tensor<4xf32>, %b: tensor<i8>) {
  %c0 = qnn.constant dense<0x7F7FFFFF> : tensor<f32>
  %c1 = qnn.constant dense<0x7F800000> : tensor<f32>
  %0 = qnn.quantize %a, %c0, %b : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C6) scale must be finite}}
  %1 = qnn.quantize %a, %c1, %b : (tensor<4xf32>, tensor<f32>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @quantize_c7(%a: tensor<2xf32>, %b: tensor<i8>) {
  %c0 = qnn.constant dense<[-1.0, 0x00000001]> : tensor<2xf32>
  %c1 = qnn.constant dense<[-1.0, -0.0]> : tensor<2xf32>
  %0 = qnn.quantize %a, %c0, %b : (tensor<2xf32>, tensor<2xf32>, tensor<i8>) -> tensor<2xi8>
  // expected-error @+1 {{(C7) scale divides, so it must not be zero}}
  %1 = qnn.quantize %a, %c1, %b : (tensor<2xf32>, tensor<2xf32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @dequantize_c1(%a: tensor<?xi8, affine_map<()[s0] -> (s0)>>, %b: tensor<f32>, %c: tensor<i8>) {
  %0 = qnn.dequantize %a, %b, %c : (tensor<?xi8, affine_map<()[s0] -> (s0)>>, tensor<f32>, tensor<i8>) -> tensor<?xf32, affine_map<()[s0] -> (s0)>>
  // expected-error @+1 {{(C1) result must have shape [s0], got [s1]}}
  %1 = qnn.dequantize %a, %b, %c : (tensor<?xi8, affine_map<()[s0] -> (s0)>>, tensor<f32>, tensor<i8>) -> tensor<?xf32, affine_map<()[s0, s1] -> (s1)>>
  return
}

// -----

func.func @dequantize_c2(%a: tensor<4xi8>, %b: tensor<f16>, %c: tensor<i8>) {
  %0 = qnn.dequantize %a, %b, %c : (tensor<4xi8>, tensor<f16>, tensor<i8>) -> tensor<4xf16>
  // expected-error @+1 {{(C2) result and scale must have one element type, got 'f32' and 'f16'}}
  %1 = qnn.dequantize %a, %b, %c : (tensor<4xi8>, tensor<f16>, tensor<i8>) -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_c3(%a: tensor<4xi32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<4xui32>, %e: tensor<ui32>) {
  %0 = qnn.dequantize %a, %b, %c : (tensor<4xi32>, tensor<f32>, tensor<i32>) -> tensor<4xf32>
  // expected-error @+1 {{(C3) input must be an integer of 2 to 16 bits, i32, a float8 or a float4, got 'ui32'}}
  %1 = qnn.dequantize %d, %b, %e : (tensor<4xui32>, tensor<f32>, tensor<ui32>) -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_c4(%a: tensor<4xi8>, %b: tensor<f32>, %c: tensor<i8>, %d: tensor<i32>) {
  %0 = qnn.dequantize %a, %b, %c : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  // expected-error @+1 {{(C4) zero_point and input must have one element type, got 'i32' and 'i8'}}
  %1 = qnn.dequantize %a, %b, %d : (tensor<4xi8>, tensor<f32>, tensor<i32>) -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_c5(%a: tensor<2x4xi32>, %b: tensor<2xf32>, %c: tensor<i32>, %d: tensor<2xi32>, %e: tensor<4xi32>) {
  %0 = qnn.dequantize %a, %b, %c, %d {axis = 0} : (tensor<2x4xi32>, tensor<2xf32>, tensor<i32>, tensor<2xi32>) -> tensor<2x4xf32>
  // expected-error @+1 {{(C5) a parameter must have shape [2], got [4]}}
  %1 = qnn.dequantize %a, %b, %c, %e {axis = 0} : (tensor<2x4xi32>, tensor<2xf32>, tensor<i32>, tensor<4xi32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @dequantize_c6(%a: tensor<4xi8>, %b: tensor<i8>) {
  %c0 = qnn.constant dense<0.0> : tensor<f32>
  %c1 = qnn.constant dense<0x7FC00000> : tensor<f32>
  %0 = qnn.dequantize %a, %c0, %b : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  // expected-error @+1 {{(C6) scale must be finite}}
  %1 = qnn.dequantize %a, %c1, %b : (tensor<4xi8>, tensor<f32>, tensor<i8>) -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_c7_input(%a: tensor<4xi32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<4xi8>, %e: tensor<i8>) {
  %0 = qnn.dequantize %a, %b, %c, %a : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<4xi32>) -> tensor<4xf32>
  // expected-error @+1 {{(C7) input and bias must both be i32, got 'i8' and 'i32'}}
  %1 = qnn.dequantize %d, %b, %e, %a : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @dequantize_c7_bias(%a: tensor<4xi32>, %b: tensor<f32>, %c: tensor<i32>, %d: tensor<4xi8>) {
  %0 = qnn.dequantize %a, %b, %c, %a : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<4xi32>) -> tensor<4xf32>
  // expected-error @+1 {{(C7) input and bias must both be i32, got 'i32' and 'i8'}}
  %1 = qnn.dequantize %a, %b, %c, %d : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<4xi8>) -> tensor<4xf32>
  return
}

// -----

func.func @requantize_c1(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C1) result must have shape [4], got [1, 4]}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<1x4xi8>
  return
}

// -----

func.func @requantize_c2_float(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f64>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize fixed_single %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) multiplier must be f32 for float_even, got 'f64'}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c2_fixed(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) multiplier must be f64 for fixed_double, got 'f32'}}
  %1 = qnn.requantize fixed_double %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c3_input(%a: tensor<4xi32>, %b: tensor<4xi64>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i32>
  %c2 = qnn.constant dense<0> : tensor<i8>
  %c3 = qnn.constant dense<0> : tensor<i64>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c2 : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C3) input must be an integer of 2 to 16 bits or i32, got 'i64'}}
  %1 = qnn.requantize float_even %b, %c0, %c3, %c2 : (tensor<4xi64>, tensor<f32>, tensor<i64>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c3_result(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f64>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %c2 = qnn.constant dense<0> : tensor<i32>
  %c3 = qnn.constant dense<0.5> : tensor<f32>
  %0 = qnn.requantize fixed_double %a, %c0, %c1, %c2 : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<i32>) -> tensor<4xi32>
  // expected-error @+1 {{(C3) result must be an integer of 2 to 16 bits, or i32 with fixed-point rounding}}
  %1 = qnn.requantize float_even %a, %c3, %c1, %c2 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i32>) -> tensor<4xi32>
  return
}

// -----

func.func @requantize_c4_input(%a: tensor<4xui8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<ui8>
  %c2 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c2 : (tensor<4xui8>, tensor<f32>, tensor<ui8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C4) input_zero_point and input must have one element type, got 'i8' and 'ui8'}}
  %1 = qnn.requantize float_even %a, %c0, %c2, %c2 : (tensor<4xui8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c4_output(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %c2 = qnn.constant dense<0> : tensor<ui8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c2 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<ui8>) -> tensor<4xui8>
  // expected-error @+1 {{(C4) output_zero_point and result must have one element type, got 'i8' and 'ui8'}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xui8>
  return
}

// -----

func.func @requantize_c5(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<4xf32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %c2 = qnn.constant dense<0.5> : tensor<3xf32>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 {axis = 0} : (tensor<4xi8>, tensor<4xf32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C5) a parameter must have shape [4], got [3]}}
  %1 = qnn.requantize float_even %a, %c2, %c1, %c1 {axis = 0} : (tensor<4xi8>, tensor<3xf32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c6_finite(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0x7F7FFFFF> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %c2 = qnn.constant dense<0x7F800000> : tensor<f32>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C6) multiplier must be finite}}
  %1 = qnn.requantize float_even %a, %c2, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c6_fixed(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<-1073741823.0> : tensor<f64>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %c2 = qnn.constant dense<-1073741824.0> : tensor<f64>
  %0 = qnn.requantize fixed_single %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C6) multiplier must be below 2^30}}
  %1 = qnn.requantize fixed_single %a, %c2, %c1, %c1 : (tensor<4xi8>, tensor<f64>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c7(%a: tensor<4xi32>, %b: tensor<4xf32>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i32>
  %c2 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c2, %a : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<i8>, tensor<4xi32>) -> tensor<4xi8>
  // expected-error @+1 {{(C7) input and bias must both be i32, got 'i32' and 'f32'}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c2, %b : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<i8>, tensor<4xf32>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c8_multiplier(%a: tensor<4xi8>, %b: tensor<f32>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C8) multiplier and zero points must be constants; with run-time parameters, use qnn.dequantize and then qnn.quantize}}
  %1 = qnn.requantize float_even %a, %b, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c8_zero_point(%a: tensor<4xi8>, %b: tensor<i8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C8) multiplier and zero points must be constants}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %b : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c9_order(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 {min = 3, max = 3} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C9) min and max must be ordered within [-128, 127], got 4 and 3}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c1 {min = 4, max = 3} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c9_min(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 {min = -128} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C9) min and max must be ordered within [-128, 127], got -129 and 127}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c1 {min = -129} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @requantize_c9_max(%a: tensor<4xi8>) {
  %c0 = qnn.constant dense<0.5> : tensor<f32>
  %c1 = qnn.constant dense<0> : tensor<i8>
  %0 = qnn.requantize float_even %a, %c0, %c1, %c1 {max = 127} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C9) min and max must be ordered within [-128, 127], got -128 and 128}}
  %1 = qnn.requantize float_even %a, %c0, %c1, %c1 {max = 128} : (tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @dynamic_quantize_c1(%a: tensor<4xf32>) {
  %0:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  // expected-error @+1 {{(C1) result must have shape [4], got [3]}}
  %1:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<3xui8>, tensor<f32>, tensor<ui8>)
  return
}

// -----

func.func @dynamic_quantize_c2_real(%a: tensor<4xf32>, %b: tensor<4xf16>) {
  %0:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  // expected-error @+1 {{(C2) input and scale must be f32, got 'f16'}}
  %1:3 = qnn.dynamic_quantize %b : (tensor<4xf16>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  return
}

// -----

func.func @dynamic_quantize_c2_codes(%a: tensor<4xf32>) {
  %0:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  // expected-error @+1 {{(C2) result and zero_point must be ui8, got 'i8'}}
  %1:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<4xi8>, tensor<f32>, tensor<i8>)
  return
}

// -----

func.func @dynamic_quantize_c3(%a: tensor<4xf32>) {
  %0:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<ui8>)
  // expected-error @+1 {{(C3) scale must have shape [], got [1]}}
  %1:3 = qnn.dynamic_quantize %a : (tensor<4xf32>) -> (tensor<4xui8>, tensor<1xf32>, tensor<ui8>)
  return
}
