// RUN: qnn-opt %s -split-input-file -convert-upstream-to-qnn -verify-diagnostics | FileCheck %s

!blocked = !quant.uniform<u4:f32:{1:2}, {{0.5:8, 0.25:7}}>

// CHECK-LABEL: func.func @sub_channel(
//  CHECK-SAME:     %[[X:.+]]: tensor<3x4xui4>
//       CHECK:   qnn.dequantize %[[X]], {{.+}} {axis = 1 : i64, block_size = 2 : i64}
//  CHECK-SAME:     tensor<3x2xf32>, tensor<3x2xui4>
func.func @sub_channel(%x: tensor<3x4x!blocked>) -> tensor<3x4xf32> {
  %y = quant.dcast %x : tensor<3x4x!blocked> to tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// -----

// CHECK-LABEL: func.func @quantized_matmul(
//       CHECK:   %[[SUMS:.+]] = qnn.matmul {{.+}} zero_points
//  CHECK-NEXT:   return %[[SUMS]]
func.func @quantized_matmul(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>) -> tensor<2x4xi32> {
  %zero = arith.constant 0 : i32
  %offset = arith.constant -5 : i32
  %empty = tensor.empty() : tensor<2x4xi32>
  %init = linalg.fill ins(%zero : i32) outs(%empty : tensor<2x4xi32>) -> tensor<2x4xi32>
  %y = linalg.quantized_matmul ins(%a, %b, %offset, %zero : tensor<2x3xi8>, tensor<3x4xi8>, i32, i32)
      outs(%init : tensor<2x4xi32>) -> tensor<2x4xi32>
  return %y : tensor<2x4xi32>
}

// -----

// CHECK-LABEL: func.func @rescale(
//  CHECK-SAME:     {qnn.name = "sums"}
//  CHECK-SAME:     qnn.symbols = ["sums_dim0"]
//       CHECK:   qnn.constant dense<0.001953125> : tensor<f64>
//       CHECK:   qnn.requantize fixed_double {{.+}} {max = 100 : i64, min = 3 : i64}
func.func @rescale(%x: tensor<?xi32>) -> tensor<?xi8>
    attributes {tf.entry_function = {inputs = "sums", outputs = "codes"}} {
  %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %s = "tosa.const"() {values = dense<39> : tensor<1xi8>} : () -> tensor<1xi8>
  %in = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %out = "tosa.const"() {values = dense<3> : tensor<1xi8>} : () -> tensor<1xi8>
  %y = tosa.rescale %x, %m, %s, %in, %out {input_unsigned = false, output_unsigned = false,
      per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = true}
      : (tensor<?xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?xi8>
  %z = tosa.clamp %y {min_val = 3 : i8, max_val = 100 : i8} : (tensor<?xi8>) -> tensor<?xi8>
  return %z : tensor<?xi8>
}

// -----

func.func @wide_sums(%a: tensor<1x2x2xi16>, %zero: tensor<1xi16>) -> tensor<1x2x2xi48> {
  // expected-error @+1 {{cannot convert 'tosa.matmul': the type tensor<1x2x2xi48> is not supported}}
  %y = tosa.matmul %a, %a, %zero, %zero
      : (tensor<1x2x2xi16>, tensor<1x2x2xi16>, tensor<1xi16>, tensor<1xi16>) -> tensor<1x2x2xi48>
  return %y : tensor<1x2x2xi48>
}

// -----

func.func @unequal_sizes(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
  %twice = tosa.concat %a, %a {axis = 0 : i32} : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  // expected-error @+1 {{the sizes [s1, s0 * 2] must be equal; pin the shapes of the inputs}}
  %y = tosa.add %twice, %b : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}

// -----

// expected-error @+1 {{input "input0" has the type 'tensor<*xf32>'; it needs a rank}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = tosa.abs %x : (tensor<*xf32>) -> tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

func.func @other_reduction(%x: tensor<4xi32>, %init: tensor<i32>) -> tensor<i32> {
  // expected-error @+1 {{a reduction must be a sum, product, maximum or minimum}}
  %y = linalg.reduce { arith.subi } ins(%x : tensor<4xi32>) outs(%init : tensor<i32>) dimensions = [0]
  return %y : tensor<i32>
}
