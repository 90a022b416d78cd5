// RUN: qnn-opt %s -split-input-file -verify-diagnostics

func.func @block_matmul_c1_bits(%x0: tensor<2x32xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<ui8>) {
  // expected-error @+1 {{(C1) bits must be 2, 4 or 8, got 3}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 3} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c1_block(%x0: tensor<2x32xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<ui8>) {
  // expected-error @+1 {{(C1) a block must have a multiple of 16 codes, got 8}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 8} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c2(%x0: tensor<2x32xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x1xf32>, %x3: tensor<ui8>) {
  // expected-error @+1 {{(C2) scales must have shape [3, 2], got [3, 1]}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 4} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x1xf32>, tensor<ui8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c3(%x0: tensor<2x32xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<i8>) {
  // expected-error @+1 {{(C3) zero_points must be ui8 or f32, got 'i8'}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 4} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<i8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c4(%x0: tensor<2x31xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<ui8>) {
  // expected-error @+1 {{(C4) lhs must have shape [2, 32], got [2, 31]}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 4} : (tensor<2x31xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c5_zero_points(%x0: tensor<2x32xi8>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<f32>, %x4: tensor<2x2xf32>) {
  // expected-error @+1 {{(C5) lhs_scales needs f32 scales, ui8 zero points and no levels}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3, %x4 {bits = 4} : (tensor<2x32xi8>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<f32>, tensor<2x2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c5_block(%x0: tensor<2x512xi8>, %x1: tensor<3x1x256xui8>, %x2: tensor<3x1xf32>, %x3: tensor<ui8>, %x4: tensor<2x1xf32>) {
  // expected-error @+1 {{(C5) lhs_scales needs blocks of 16, 32, 64, 128 or 256, got 512}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3, %x4 {bits = 4} : (tensor<2x512xi8>, tensor<3x1x256xui8>, tensor<3x1xf32>, tensor<ui8>, tensor<2x1xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c6(%x0: tensor<2x32xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<ui8>) {
  // expected-error @+1 {{(C6) levels must be 16 numbers for 4 bits, got 1 for 4}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 4, levels = array<f32: 1.0>} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @block_matmul_c7(%x0: tensor<2x32xf32>, %x1: tensor<3x2x8xui8>, %x2: tensor<3x2xf32>, %x3: tensor<ui8>) {
  // expected-error @+1 {{(C7) result must have shape [2, 3], got [2, 4]}}
  %y = qnn.block_matmul %x0, %x1, %x2, %x3 {bits = 4} : (tensor<2x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<2x4xf32>
  return
}

// -----

func.func @attention_c1_heads(%x0: tensor<1x2x3x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<4xf32>) {
  // expected-error @+1 {{(C1) the keys' heads must divide the queries' 3, got 2}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32} : (tensor<1x2x3x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf32>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<4xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c1_positions(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x6x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<4xf32>) {
  // expected-error @+1 {{(C1) value must have shape [1, 2, 5, 3], got [1, 2, 6, 3]}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x6x3xf32>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<4xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c2(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf16>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<4xf32>) {
  // expected-error @+1 {{(C2) key and value must have one element type}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf16>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<4xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c3(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi32>, %x5: tensor<4xf32>) {
  // expected-error @+1 {{(C3) end must be 'i64', got 'i32'}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf32>, tensor<1x2xi64>, tensor<1x2xi32>, tensor<4xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c4(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<2xf32>) {
  // expected-error @+1 {{(C4) sinks must have shape [4], got [2]}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf32>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<2xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c5(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<4xf32>, %x6: tensor<1x1x2x1xf32>) {
  // expected-error @+1 {{(C5) bias must have shape [1, 1, 2, 5], got [1, 1, 2, 1]}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5, %x6 {scale = 1.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf32>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<4xf32>, tensor<1x1x2x1xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c6(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<4xf32>) {
  // expected-error @+1 {{(C6) soft_cap must be finite and positive}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32, soft_cap = 0.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf32>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<4xf32>) -> tensor<1x2x4x3xf32>
  return
}

// -----

func.func @attention_c7(%x0: tensor<1x2x4x8xf32>, %x1: tensor<1x2x5x8xf32>, %x2: tensor<1x2x5x3xf32>, %x3: tensor<1x2xi64>, %x4: tensor<1x2xi64>, %x5: tensor<4xf32>) {
  // expected-error @+1 {{(C7) result must have shape [1, 2, 4, 3], got [1, 2, 4, 8]}}
  %y = qnn.attention %x0, %x1, %x2, %x3, %x4, %x5 {scale = 1.0 : f32} : (tensor<1x2x4x8xf32>, tensor<1x2x5x8xf32>, tensor<1x2x5x3xf32>, tensor<1x2xi64>, tensor<1x2xi64>, tensor<4xf32>) -> tensor<1x2x4x8xf32>
  return
}

// -----

func.func @append_c1(%x0: tensor<1x2x5x8xf32>, %x1: tensor<1x2x1x8xf16>, %x2: tensor<1xi64>) {
  // expected-error @+1 {{(C1) past and rows must have one element type}}
  %y = qnn.append %x0, %x1, %x2 : (tensor<1x2x5x8xf32>, tensor<1x2x1x8xf16>, tensor<1xi64>) -> tensor<1x2x6x8xf32>
  return
}

// -----

func.func @append_c2(%x0: tensor<1x2x5x8xf32>, %x1: tensor<1x2x1x8xf32>, %x2: tensor<1xi64>) {
  // expected-error @+1 {{(C2) result must be as long as past, got [1, 2, 4, 8] and [1, 2, 5, 8]}}
  %y = qnn.append %x0, %x1, %x2 : (tensor<1x2x5x8xf32>, tensor<1x2x1x8xf32>, tensor<1xi64>) -> tensor<1x2x4x8xf32>
  return
}

// -----

func.func @append_c3(%x0: tensor<1x2x5x8xf32>, %x1: tensor<1x2x1x8xf32>, %x2: tensor<i64>) {
  // expected-error @+1 {{(C3) at must have shape [1], got []}}
  %y = qnn.append %x0, %x1, %x2 : (tensor<1x2x5x8xf32>, tensor<1x2x1x8xf32>, tensor<i64>) -> tensor<1x2x6x8xf32>
  return
}
