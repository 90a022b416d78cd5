// RUN: qnn-opt %s -split-input-file -verify-diagnostics

// In each function the last op is just past a constraint, and those before it are just within.

func.func @element_c0_width(%a: tensor<4xi2>, %b: tensor<4xi3>) {
  %0 = qnn.cast %a : (tensor<4xi2>) -> tensor<4xui64>
  // expected-error @+1 {{has an unsupported element type}}
  %1 = qnn.cast %b : (tensor<4xi3>) -> tensor<4xi64>
  return
}

// -----

func.func @element_c0_too_wide(%a: tensor<4xi64>, %b: tensor<4xi128>) {
  %0 = qnn.cast %a : (tensor<4xi64>) -> tensor<4xi1>
  // expected-error @+1 {{has an unsupported element type}}
  %1 = qnn.cast %b : (tensor<4xi128>) -> tensor<4xi1>
  return
}

// -----

func.func @element_c0_explicitly_signed(%a: tensor<4xi8>, %b: tensor<4xsi8>) {
  %0 = qnn.cast %a : (tensor<4xi8>) -> tensor<4xf32>
  // expected-error @+1 {{has an unsupported element type}}
  %1 = qnn.cast %b : (tensor<4xsi8>) -> tensor<4xf32>
  return
}

// -----

func.func @element_c0_float(%a: tensor<4xf8E4M3FN>, %b: tensor<4xf8E4M3>) {
  %0 = qnn.cast %a : (tensor<4xf8E4M3FN>) -> tensor<4xf32>
  // expected-error @+1 {{has an unsupported element type}}
  %1 = qnn.cast %b : (tensor<4xf8E4M3>) -> tensor<4xf32>
  return
}

// -----

func.func @rank_c0(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi8>, %b: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi8>) {
  %0 = qnn.cast %a : (tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi8>) -> tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  // expected-error @+1 {{has more than 16 dimensions}}
  %1 = qnn.cast %b : (tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi8>) -> tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @size_c0(%a: tensor<1048576x1048576xi8>, %b: tensor<1048576x1048577xi8>) {
  %0 = qnn.cast %a : (tensor<1048576x1048576xi8>) -> tensor<1048576x1048576xui8>
  // expected-error @+1 {{has more than 2^40 elements}}
  %1 = qnn.cast %b : (tensor<1048576x1048577xi8>) -> tensor<1048576x1048577xui8>
  return
}

// -----

func.func @encoding_c0_missing(%a: tensor<?x4xi8, affine_map<()[s0] -> (s0, 4)>>, %b: tensor<?x4xi8>) {
  %0 = qnn.cast %a : (tensor<?x4xi8, affine_map<()[s0] -> (s0, 4)>>) -> tensor<?x4xf32, affine_map<()[s0] -> (s0, 4)>>
  // expected-error @+1 {{must spell out its shape}}
  %1 = qnn.cast %b : (tensor<?x4xi8>) -> tensor<?x4xf32>
  return
}

// -----

func.func @encoding_c0_static(%a: tensor<4xi8>) {
  %0 = qnn.cast %a : (tensor<4xi8>) -> tensor<4xf32>
  // expected-error @+1 {{is static, so must have no encoding}}
  %1 = qnn.iota : tensor<4xi64, affine_map<() -> (4)>>
  return
}

// -----

func.func @encoding_c0_disagrees() {
  %0 = qnn.iota : tensor<?xi64, affine_map<()[s0] -> (s0 + 4)>>
  // expected-error @+1 {{has an encoding that disagrees with its shape}}
  %1 = qnn.iota : tensor<?xi64, affine_map<()[s0] -> (4)>>
  return
}

// -----

func.func @encoding_c0_divisor() {
  %0 = qnn.iota : tensor<?xi64, affine_map<()[s0, s1] -> ((s0 * s1) floordiv 2)>>
  // expected-error @+1 {{must spell out its shape}}
  %1 = qnn.iota : tensor<?xi64, affine_map<()[s0, s1] -> (s0 floordiv s1)>>
  return
}

// -----

func.func @unknown_attribute_c0(%x: tensor<2xf32>) {
  // expected-error @+1 {{(C0) has no attribute "axsi"; it takes axis}}
  %y = qnn.concat %x {axis = 0, axsi = 0} : (tensor<2xf32>) -> tensor<2xf32>
  return
}
