// RUN: qnn-opt %s -split-input-file -verify-diagnostics

// In each function the last op is just past a constraint, and those before it are just within.

func.func @constant_c1_kind() {
  %0 = qnn.constant dense<[0, 5]> : tensor<2xi8>
  // expected-error @+1 {{(C1) value must be dense or dense_resource}}
  %1 = qnn.constant sparse<[[1]], [5]> : tensor<2xi8>
  return
}

// -----

func.func @constant_c1_dense_size() {
  %0 = qnn.constant dense<0> : tensor<16777216xi8>
  // expected-error @+1 {{(C1) a dense value has at most 2^24 elements}}
  %1 = qnn.constant dense<0> : tensor<16777217xi8>
  return
}

// -----

func.func @iota_c1() {
  %0 = qnn.iota : tensor<4xi64>
  // expected-error @+1 {{(C1) result must be an i64 vector}}
  %1 = qnn.iota : tensor<4xi32>
  return
}

// -----

func.func @size_c1_value() {
  %0 = qnn.size affine_map<()[s0] -> (s0 * s0)> : tensor<i64>
  // expected-error @+1 {{(C1) value must be one polynomial in the model's symbols}}
  %1 = qnn.size affine_map<()[s0] -> (s0, s0)> : tensor<i64>
  return
}

// -----

func.func @size_c1_result() {
  %0 = qnn.size affine_map<()[s0] -> (s0)> : tensor<i64>
  // expected-error @+1 {{(C1) result must be tensor<i64>}}
  %1 = qnn.size affine_map<()[s0] -> (s0)> : tensor<1xi64>
  return
}

// -----

func.func @require_c1() {
  qnn.require affine_map<()[s0] -> (512 - s0)>, "too long"
  // expected-error @+1 {{(C1) non_negative must hold polynomials in the model's symbols}}
  qnn.require affine_map<(d0) -> (512 - d0)>, "too long"
  return
}

// -----

func.func @reshape_c1(%a: tensor<4xi8>) {
  %0 = qnn.reshape %a : (tensor<4xi8>) -> tensor<2x2xi8>
  // expected-error @+1 {{(C1) input and result must have one element type, got 'i8' and 'ui8'}}
  %1 = qnn.reshape %a : (tensor<4xi8>) -> tensor<2x2xui8>
  return
}

// -----

func.func @reshape_c2(%a: tensor<?x?x4xi8, affine_map<()[s0, s1] -> (s0, s1 + 1, 4)>>) {
  %0 = qnn.reshape %a : (tensor<?x?x4xi8, affine_map<()[s0, s1] -> (s0, s1 + 1, 4)>>) -> tensor<?x2xi8, affine_map<()[s0, s1] -> (s1 * s0 * 2 + s0 * 2, 2)>>
  // expected-error @+1 {{(C2) input and result must have as many elements}}
  %1 = qnn.reshape %a : (tensor<?x?x4xi8, affine_map<()[s0, s1] -> (s0, s1 + 1, 4)>>) -> tensor<?x2xi8, affine_map<()[s0, s1] -> (s1 * s0 * 2 + 2, 2)>>
  return
}

// -----

func.func @transpose_c1(%a: tensor<2x3xi8>) {
  %0 = qnn.transpose %a {permutation = array<i64: 1, 0>} : (tensor<2x3xi8>) -> tensor<3x2xi8>
  // expected-error @+1 {{(C1) input and result must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.transpose %a {permutation = array<i64: 1, 0>} : (tensor<2x3xi8>) -> tensor<3x2xi32>
  return
}

// -----

func.func @transpose_c2(%a: tensor<2x2xi8>) {
  %0 = qnn.transpose %a {permutation = array<i64: 1, 0>} : (tensor<2x2xi8>) -> tensor<2x2xi8>
  // expected-error @+1 {{(C2) permutation must name each of the 2 axes once}}
  %1 = qnn.transpose %a {permutation = array<i64: 1, 1>} : (tensor<2x2xi8>) -> tensor<2x2xi8>
  return
}

// -----

func.func @transpose_c3(%a: tensor<2x3x4xi8>) {
  %0 = qnn.transpose %a {permutation = array<i64: 1, 2, 0>} : (tensor<2x3x4xi8>) -> tensor<3x4x2xi8>
  // expected-error @+1 {{(C3) result must have shape [3, 4, 2], got [4, 2, 3]}}
  %1 = qnn.transpose %a {permutation = array<i64: 1, 2, 0>} : (tensor<2x3x4xi8>) -> tensor<4x2x3xi8>
  return
}

// -----

func.func @broadcast_c1(%a: tensor<i8>) {
  %0 = qnn.broadcast %a : (tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C1) input and result must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.broadcast %a : (tensor<i8>) -> tensor<4xi32>
  return
}

// -----

func.func @broadcast_c2(%a: tensor<1xi8>, %b: tensor<2xi8>) {
  %0 = qnn.broadcast %a : (tensor<1xi8>) -> tensor<3x4xi8>
  // expected-error @+1 {{(C2) input must broadcast to [3, 4], got [2]}}
  %1 = qnn.broadcast %b : (tensor<2xi8>) -> tensor<3x4xi8>
  return
}

// -----

func.func @slice_c1(%a: tensor<4xi8>) {
  %0 = qnn.slice %a {starts = affine_map<() -> (0)>, steps = array<i64: 1>} : (tensor<4xi8>) -> tensor<2xi8>
  // expected-error @+1 {{(C1) input and result must have one element type, got 'i8' and 'ui8'}}
  %1 = qnn.slice %a {starts = affine_map<() -> (0)>, steps = array<i64: 1>} : (tensor<4xi8>) -> tensor<2xui8>
  return
}

// -----

func.func @slice_c2(%a: tensor<4xi8>) {
  %0 = qnn.slice %a {starts = affine_map<() -> (1)>, steps = array<i64: -1>} : (tensor<4xi8>) -> tensor<2xi8>
  // expected-error @+1 {{(C2) result must have rank 1, with a start and a non-zero step}}
  %1 = qnn.slice %a {starts = affine_map<() -> (1)>, steps = array<i64: 0>} : (tensor<4xi8>) -> tensor<2xi8>
  return
}

// -----

func.func @slice_c2_long_step(%a: tensor<4xi8>) {
  %0 = qnn.slice %a {starts = affine_map<() -> (0)>, steps = array<i64: 4194304>} : (tensor<4xi8>) -> tensor<1xi8>
  // expected-error @+1 {{(C2) result must have rank 1, with a start and a non-zero step of at most 2^22}}
  %1 = qnn.slice %a {starts = affine_map<() -> (0)>, steps = array<i64: 4194305>} : (tensor<4xi8>) -> tensor<1xi8>
  return
}

// -----

func.func @slice_c3_end(%a: tensor<5xi8>) {
  %0 = qnn.slice %a {starts = affine_map<() -> (0)>, steps = array<i64: 2>} : (tensor<5xi8>) -> tensor<3xi8>
  // expected-error @+1 {{(C3) the slice must lie inside [5], but axis 0 reaches [5]}}
  %1 = qnn.slice %a {starts = affine_map<() -> (1)>, steps = array<i64: 2>} : (tensor<5xi8>) -> tensor<3xi8>
  return
}

// -----

func.func @slice_c3_start(%a: tensor<5xi8>) {
  %0 = qnn.slice %a {starts = affine_map<() -> (2)>, steps = array<i64: -1>} : (tensor<5xi8>) -> tensor<3xi8>
  // expected-error @+1 {{(C3) the slice must lie inside [5], but axis 0 reaches [-1]}}
  %1 = qnn.slice %a {starts = affine_map<() -> (1)>, steps = array<i64: -1>} : (tensor<5xi8>) -> tensor<3xi8>
  return
}

// -----

func.func @concat_c1_mixed(%a: tensor<2xi8>, %b: tensor<3xi8>, %c: tensor<3xi32>) {
  %0 = qnn.concat %a, %b {axis = 0} : (tensor<2xi8>, tensor<3xi8>) -> tensor<5xi8>
  // expected-error @+1 {{(C1) inputs and result must have one element type, got 'i32' and 'i8'; requantize the input first}}
  %1 = qnn.concat %a, %c {axis = 0} : (tensor<2xi8>, tensor<3xi32>) -> tensor<5xi8>
  return
}

// -----

func.func @concat_c1_empty(%a: tensor<0xi8>) {
  %0 = qnn.concat %a {axis = 0} : (tensor<0xi8>) -> tensor<0xi8>
  // expected-error @+1 {{(C1) there must be an input}}
  %1 = qnn.concat {axis = 0} : () -> tensor<0xi8>
  return
}

// -----

func.func @concat_c2(%a: tensor<2xi8>) {
  %0 = qnn.concat %a {axis = 0} : (tensor<2xi8>) -> tensor<2xi8>
  // expected-error @+1 {{(C2) axis must be in [0, 1), got 1}}
  %1 = qnn.concat %a {axis = 1} : (tensor<2xi8>) -> tensor<2xi8>
  return
}

// -----

func.func @concat_c3_sum(%a: tensor<?xi8, affine_map<()[s0] -> (s0)>>, %b: tensor<3xi8>) {
  %0 = qnn.concat %a, %b {axis = 0} : (tensor<?xi8, affine_map<()[s0] -> (s0)>>, tensor<3xi8>) -> tensor<?xi8, affine_map<()[s0] -> (s0 + 3)>>
  // expected-error @+1 {{(C3) result must have shape [s0 + 3], got [s0 + 4]}}
  %1 = qnn.concat %a, %b {axis = 0} : (tensor<?xi8, affine_map<()[s0] -> (s0)>>, tensor<3xi8>) -> tensor<?xi8, affine_map<()[s0] -> (s0 + 4)>>
  return
}

// -----

func.func @concat_c3_other_axis(%a: tensor<2x4xi8>, %b: tensor<3x4xi8>, %c: tensor<3x1xi8>) {
  %0 = qnn.concat %a, %b {axis = 0} : (tensor<2x4xi8>, tensor<3x4xi8>) -> tensor<5x4xi8>
  // expected-error @+1 {{(C3) an input must have shape [3, 4], got [3, 1]}}
  %1 = qnn.concat %a, %c {axis = 0} : (tensor<2x4xi8>, tensor<3x1xi8>) -> tensor<5x4xi8>
  return
}

// -----

func.func @pad_c1_type(%a: tensor<2xi8>, %b: tensor<i8>, %c: tensor<i32>) {
  %0 = qnn.pad %a, %b {low = array<i64: 1>} : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C1) input and value must have one element type, got 'i8' and 'i32'}}
  %1 = qnn.pad %a, %c {low = array<i64: 1>} : (tensor<2xi8>, tensor<i32>) -> tensor<4xi8>
  return
}

// -----

func.func @pad_c1_rank(%a: tensor<2xi8>, %b: tensor<i8>, %c: tensor<1xi8>) {
  %0 = qnn.pad %a, %b {low = array<i64: 1>} : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C1) value must have shape [], got [1]}}
  %1 = qnn.pad %a, %c {low = array<i64: 1>} : (tensor<2xi8>, tensor<1xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @pad_c2_fit(%a: tensor<2xi8>, %b: tensor<i8>) {
  %0 = qnn.pad %a, %b {low = array<i64: 2>} : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) input [2] must fit in [4]}}
  %1 = qnn.pad %a, %b {low = array<i64: 3>} : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @pad_c2_negative(%a: tensor<2xi8>, %b: tensor<i8>) {
  %0 = qnn.pad %a, %b {low = array<i64: 0>} : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  // expected-error @+1 {{(C2) input [2] must fit in [4] after low pads that are not negative}}
  %1 = qnn.pad %a, %b {low = array<i64: -1>} : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @gather_c1(%a: tensor<4xf32>, %b: tensor<2xui8>, %c: tensor<2xi8>) {
  %0 = qnn.gather %a, %b {axis = 0} : (tensor<4xf32>, tensor<2xui8>) -> tensor<2xf32>
  // expected-error @+1 {{(C1) indices must be i32, i64 or ui8, got 'i8'}}
  %1 = qnn.gather %a, %c {axis = 0} : (tensor<4xf32>, tensor<2xi8>) -> tensor<2xf32>
  return
}

// -----

func.func @gather_c2(%a: tensor<4xf32>, %b: tensor<i64>) {
  %0 = qnn.gather %a, %b {axis = 0} : (tensor<4xf32>, tensor<i64>) -> tensor<f32>
  // expected-error @+1 {{(C2) axis must be in [0, 1), got 1}}
  %1 = qnn.gather %a, %b {axis = 1} : (tensor<4xf32>, tensor<i64>) -> tensor<f32>
  return
}

// -----

func.func @gather_c3(%a: tensor<5x4xf32>, %b: tensor<2x3xi32>) {
  %0 = qnn.gather %a, %b {axis = 1} : (tensor<5x4xf32>, tensor<2x3xi32>) -> tensor<5x2x3xf32>
  // expected-error @+1 {{(C3) result must have shape [5, 2, 3], got [2, 3, 5]}}
  %1 = qnn.gather %a, %b {axis = 1} : (tensor<5x4xf32>, tensor<2x3xi32>) -> tensor<2x3x5xf32>
  return
}

// -----

func.func @scatter_c1_rank(%a: tensor<4x1xf32>, %b: tensor<2xi64>, %c: tensor<2x1xf32>, %d: tensor<4xf32>, %e: tensor<2xf32>) {
  %0 = qnn.scatter replace %a, %b, %c : (tensor<4x1xf32>, tensor<2xi64>, tensor<2x1xf32>) -> tensor<4x1xf32>
  // expected-error @+1 {{(C1) input must be a matrix, got rank 1}}
  %1 = qnn.scatter replace %d, %b, %e : (tensor<4xf32>, tensor<2xi64>, tensor<2xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @scatter_c1_type(%a: tensor<4x3xui8>, %b: tensor<2xi64>, %c: tensor<2x3xui8>) {
  %0 = qnn.scatter replace %a, %b, %c : (tensor<4x3xui8>, tensor<2xi64>, tensor<2x3xui8>) -> tensor<4x3xui8>
  // expected-error @+1 {{(C1) sum needs signed integers, f32 or f64, got 'ui8'}}
  %1 = qnn.scatter sum %a, %b, %c : (tensor<4x3xui8>, tensor<2xi64>, tensor<2x3xui8>) -> tensor<4x3xui8>
  return
}

// -----

func.func @scatter_c2_indices(%a: tensor<4x3xf32>, %b: tensor<2xi64>, %c: tensor<2x3xf32>, %d: tensor<2xi32>) {
  %0 = qnn.scatter max %a, %b, %c : (tensor<4x3xf32>, tensor<2xi64>, tensor<2x3xf32>) -> tensor<4x3xf32>
  // expected-error @+1 {{(C2) indices must be an i64 vector}}
  %1 = qnn.scatter max %a, %d, %c : (tensor<4x3xf32>, tensor<2xi32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @scatter_c2_updates(%a: tensor<4x3xf32>, %b: tensor<2xi64>, %c: tensor<2x3xf32>, %d: tensor<1x3xf32>) {
  %0 = qnn.scatter max %a, %b, %c : (tensor<4x3xf32>, tensor<2xi64>, tensor<2x3xf32>) -> tensor<4x3xf32>
  // expected-error @+1 {{(C2) updates must have shape [2, 3], got [1, 3]}}
  %1 = qnn.scatter max %a, %b, %d : (tensor<4x3xf32>, tensor<2xi64>, tensor<1x3xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @constant_c1_blob() {
  %0 = qnn.constant dense_resource<elided> : tensor<3xi4>
  %1 = qnn.constant dense_resource<two_bytes> : tensor<2xi4>
  // expected-error @+1 {{(C1) the blob must have 3 bytes, got 2}}
  %2 = qnn.constant dense_resource<two_bytes> : tensor<3xi4>
  return
}

{-# dialect_resources: {builtin: {two_bytes: "0x010000000102"}} #-}
