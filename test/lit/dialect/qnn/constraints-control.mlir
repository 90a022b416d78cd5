// RUN: qnn-opt %s -split-input-file -verify-diagnostics

func.func @define_c1() {
  // expected-error @+1 {{(C1) s0 is defined by itself}}
  qnn.define same affine_map<()[s0] -> (s0 + 1)> {symbol = 0}
  return
}

// -----

func.func @define_c2() {
  // expected-error @+1 {{(C2) min takes 2 polynomials}}
  qnn.define min affine_map<()[s0] -> (s0)> {symbol = 1}
  return
}

// -----

func.func @measure_c1(%n: tensor<i64>) {
  // expected-error @+1 {{(C1) a symbol's position must be in [0, 65536), got -1}}
  qnn.measure %n, "negative" {symbol = -1} : tensor<i64>
  return
}

// -----

func.func @measure_c2(%n: tensor<1xi64>) {
  // expected-error @+1 {{(C2) input must have shape [], got [1]}}
  qnn.measure %n, "negative" {symbol = 0} : tensor<1xi64>
  return
}

// -----

func.func @draw_c1() {
  // expected-error @+1 {{(C1) a symbol's position must be in [0, 65536), got 65536}}
  qnn.draw {symbol = 65536}
  return
}

// -----

func.func @if_c1_unused(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C1) s0 is in binds, so it must be a dimension of a result}}
  %y = qnn.if %c {binds = array<i64: 0>} : (tensor<i1>) -> tensor<2xf32> {
    qnn.yield %x : tensor<2xf32>
  } else {
    qnn.yield %x : tensor<2xf32>
  }
  return
}

// -----

!more = tensor<?xf32, affine_map<()[s0] -> (s0 + 1)>>
func.func @if_c1_formula(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C1) a result may use the op's own symbols only as whole dimensions}}
  %y = qnn.if %c {binds = array<i64: 0>} : (tensor<i1>) -> !more {
    qnn.yield %x : tensor<2xf32>
  } else {
    qnn.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @if_c2(%c: tensor<i8>, %x: tensor<2xf32>) {
  // expected-error @+1 {{(C2) condition must have elements of type 'i1', got 'i8'}}
  %y = qnn.if %c : (tensor<i8>) -> tensor<2xf32> {
    qnn.yield %x : tensor<2xf32>
  } else {
    qnn.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @if_c3_shape(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C3) a yielded value must have shape [2], got [3]}}
  %y = qnn.if %c : (tensor<i1>) -> tensor<2xf32> {
    qnn.yield %x : tensor<2xf32>
  } else {
    qnn.yield %z : tensor<3xf32>
  }
  return
}

// -----

func.func @if_c3_count(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C3) each region must yield 1 values, got 2}}
  %y = qnn.if %c : (tensor<i1>) -> tensor<2xf32> {
    qnn.yield %x : tensor<2xf32>
  } else {
    qnn.yield %x, %x : tensor<2xf32>, tensor<2xf32>
  }
  return
}

// -----

!square = tensor<?x?xf32, affine_map<()[s0] -> (s0, s0)>>
func.func @if_c3_two_sizes(%c: tensor<i1>, %x: tensor<2x3xf32>) {
  // expected-error @+1 {{(C3) a yielded value must have shape [2, 2], got [2, 3]}}
  %y = qnn.if %c {binds = array<i64: 0>} : (tensor<i1>) -> !square {
    qnn.yield %x : tensor<2x3xf32>
  } else {
    qnn.yield %x : tensor<2x3xf32>
  }
  return
}

// -----

func.func @loop_c1_twice(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C1) binds s0 twice}}
  %y = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0, binds = array<i64: 0>} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%v: tensor<2xf32>):
    qnn.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @loop_c1_count(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C1) count must be one polynomial in symbols from outside the loop}}
  %y = qnn.loop carrying(%x) {count = affine_map<()[s0] -> (s0)>, counter = 0} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%v: tensor<2xf32>):
    qnn.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @loop_c2(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C2) the next condition must have elements of type 'i1', got 'f32'}}
  %y = qnn.loop while %c carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%v: tensor<2xf32>):
    qnn.yield %x, %x : tensor<2xf32>, tensor<2xf32>
  }
  return
}

// -----

func.func @loop_c3_init(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C3) an init must have shape [3], got [2]}}
  %y = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<2xf32>) -> tensor<3xf32> {
  ^bb0(%v: tensor<3xf32>):
    qnn.yield %z : tensor<3xf32>
  }
  return
}

// -----

func.func @loop_c3_argument(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C3) an argument of the body must have shape [2], got [3]}}
  %y = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%v: tensor<3xf32>):
    qnn.yield %x : tensor<2xf32>
  }
  return
}

// -----

func.func @loop_c3_next(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C3) a next value must have shape [2], got [3]}}
  %y = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%v: tensor<2xf32>):
    qnn.yield %z : tensor<3xf32>
  }
  return
}

// -----

func.func @loop_c4_length(%c: tensor<i1>, %x: tensor<2xf32>, %z: tensor<3xf32>) {
  // expected-error @+1 {{(C4) a stack must have shape [5, 3], got [4, 3]}}
  %y:2 = qnn.loop carrying(%x) {count = affine_map<() -> (5)>, counter = 0} : (tensor<2xf32>) -> (tensor<2xf32>, tensor<4x3xf32>) {
  ^bb0(%v: tensor<2xf32>):
    qnn.yield %v, %z : tensor<2xf32>, tensor<3xf32>
  }
  return
}

// -----

!counted = tensor<?xi64, affine_map<()[s0] -> (s0)>>
func.func @loop_c4_varying() {
  // expected-error @+1 {{(C4) a stacked value must have one shape in every iteration, got [s0]}}
  %y = qnn.loop {count = affine_map<() -> (5)>, counter = 0} : () -> tensor<5x1xi64> {
    %v = qnn.iota : !counted
    qnn.yield %v : !counted
  }
  return
}
