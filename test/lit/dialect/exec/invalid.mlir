// RUN: qnn-opt %s -split-input-file -verify-diagnostics

// expected-error @+1 {{qnn_exec.target cannot be "avx2"}}
module attributes {qnn_exec.target = "avx2"} {}

// -----

// expected-error @+1 {{has the unknown attribute "qnn_exec.taget"}}
module attributes {qnn_exec.taget} {}

// -----

// expected-error @+1 {{qnn_exec.reduction belongs on a linalg.generic}}
module attributes {qnn_exec.reduction = #qnn_exec.reduction<range>} {}

// -----

// expected-error @+1 {{a tile has 1 to 4 vectors}}
module attributes {test.tile = #qnn_exec.tile<vectors = 5, rows = 1, block_rows = 1>} {}

// -----

// expected-error @+1 {{a product has runs if and only if it is scheduled}}
module attributes {test.plan = #qnn_exec.product<form = scheduled, tile = <vectors = 1, rows = 1, block_rows = 1>, length = affine_map<() -> (0)>, signature = "">} {}

// -----

// expected-error @+1 {{runs must be two lengths from 1 to 16}}
module attributes {test.plan = #qnn_exec.product<form = scheduled, tile = <vectors = 1, rows = 1, block_rows = 1>, length = affine_map<() -> (0)>, signature = "", runs = [0, 1]>} {}

// -----

// expected-error @+1 {{length must be one size}}
module attributes {test.plan = #qnn_exec.product<form = panels, tile = <vectors = 1, rows = 1, block_rows = 1>, length = affine_map<(d0) -> (d0)>, signature = "">} {}

// -----

// expected-error @+1 {{has the type 'tensor<?xf32>'}}
%x = qnn_exec.empty : tensor<?xf32>

// -----

// expected-error @+1 {{takes only buffers}}
qnn_exec.kernel map @k {
^bb0(%x: f32):
}

// -----

// expected-error @+1 {{writes nothing}}
qnn_exec.kernel map @k {
^bb0(%buffer: memref<?xf32>):
}

// -----

// expected-error @+1 {{is a chain, and so does its work in parts}}
qnn_exec.kernel chain @k {
^bb0(%buffer: memref<?xf32>):
  %x = qnn_exec.read %buffer at affine_map<() -> (0)> : memref<?xf32> -> tensor<f32>
  qnn_exec.write %x to %buffer at affine_map<() -> (0)> : tensor<f32> -> memref<?xf32>
}

// -----

// expected-error @+1 {{is no chain, and so has no parts or buffers of its own}}
qnn_exec.kernel map @k {
^bb0(%buffer: memref<?xf32>):
  %own = qnn_exec.buffer affine_map<() -> (0)> : memref<?xf32>
  %x = qnn_exec.read %buffer at affine_map<() -> (0)> : memref<?xf32> -> tensor<f32>
  qnn_exec.write %x to %buffer at affine_map<() -> (0)> : tensor<f32> -> memref<?xf32>
}

// -----

qnn_exec.kernel chain @k {
^bb0(%buffer: memref<?xf32>):
  // expected-error @+1 {{writes nothing}}
  qnn_exec.part {}
}

// -----

qnn_exec.kernel map @k {
^bb0(%buffer: memref<?xf32>):
  %x = qnn_exec.read %buffer at affine_map<() -> (0)> : memref<?xf32> -> tensor<f32>
  qnn_exec.write %x to %buffer at affine_map<() -> (0)> : tensor<f32> -> memref<?xf32>
  // expected-error @+1 {{needs an offset and 1 strides, got 1 sizes}}
  %y = qnn_exec.read %buffer at affine_map<() -> (0)> : memref<?xf32> -> tensor<4xf32>
}

// -----

qnn_exec.kernel map @k {
^bb0(%buffer: memref<?xf32>):
  %x = qnn_exec.read %buffer at affine_map<() -> (0)> : memref<?xf32> -> tensor<f32>
  qnn_exec.write %x to %buffer at affine_map<() -> (0)> : tensor<f32> -> memref<?xf32>
  %y = qnn_exec.empty : tensor<i8>
  // expected-error @+1 {{cannot keep 'i8' in 'memref<?xf32>'}}
  qnn_exec.write %y to %buffer at affine_map<() -> (0)> : tensor<i8> -> memref<?xf32>
}

// -----

// expected-error @+1 {{takes buffers, and then the sizes, the scratch memory and two tasks}}
qnn_exec.routine @k work affine_map<() -> (1, 0)> {
  %ok = arith.constant 0 : i32
  qnn_exec.return %ok
}

// -----

// expected-error @+1 {{takes only buffers and indices}}
qnn_exec.subroutine @s {
^bb0(%x: f32):
}

// -----

qnn_exec.subroutine @s {
^bb0(%x: index):
  // expected-error @+1 {{must be inside a routine}}
  qnn_exec.call @s(%x) : index
}

// -----

qnn_exec.routine @k work affine_map<() -> (1, 0)> {
^bb0(%sizes: memref<?xi64>, %scratch: memref<?xi8>, %begin: index, %end: index):
  // expected-error @+1 {{@k is no subroutine}}
  qnn_exec.call @k(%begin) : index
  %ok = arith.constant 0 : i32
  qnn_exec.return %ok
}

// -----

qnn_exec.subroutine @s {
^bb0(%x: index):
}
qnn_exec.routine @k work affine_map<() -> (1, 0)> {
^bb0(%sizes: memref<?xi64>, %scratch: memref<?xi8>, %begin: index, %end: index):
  // expected-error @+1 {{passes other types than @s takes}}
  qnn_exec.call @s(%scratch) : memref<?xi8>
  %ok = arith.constant 0 : i32
  qnn_exec.return %ok
}

// -----

// expected-error @+1 {{needs a buffer for each of its 1 inputs and outputs, got 0}}
qnn_exec.program @main () -> tensor<f32> {}

// -----

// expected-error @+1 {{cannot keep 'tensor<i8>' in 'memref<?xf32>'}}
qnn_exec.program @main () -> tensor<i8> {
^bb0(%out: memref<?xf32>):
}

// -----

// expected-error @+1 {{needs a dictionary of attributes for each port}}
qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {arg_attrs = [{}, {}]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
}

// -----

// expected-error @+1 {{needs the work of each of its kernels}}
qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {kernels = [@main]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{is no step of a program}}
  %x = arith.constant 0 : i32
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  qnn_exec.while affine_map<() -> (0)> {
    // expected-error @+1 {{is no step of a program}}
    %x = arith.constant 0 : i32
  }
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  qnn_exec.if affine_map<() -> (0)> {} else {
    // expected-error @+1 {{is no step of a program}}
    %x = arith.constant 0 : i32
  }
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{cannot keep 'tensor<i32>'}}
  %w = qnn_exec.weights dense<1> : tensor<i32> -> memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{is kept, and so must be late}}
  %x = qnn_exec.buffer affine_map<() -> (0)> {kept} : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = qnn_exec.buffer affine_map<() -> (0)> {slot = 0} : memref<?xf32>
  // expected-error @+1 {{works only on late buffers}}
  qnn_exec.grow %x to affine_map<() -> (0)> : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{works only on late buffers}}
  qnn_exec.exchange %in, %out : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{needs an output of the program}}
  qnn_exec.deliver %in : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{needs an offset for each of its 1 buffers, got 2}}
  qnn_exec.dispatch @k(%in) {offsets = array<i64: 0, 0>, kind = "map", nodes = [], errors = []} : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{has the unknown kind 'mop'}}
  qnn_exec.dispatch @k(%in) {offsets = array<i64: 0>, kind = "mop", nodes = [], errors = []} : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{@k is no kernel}}
  qnn_exec.dispatch @k(%in) {offsets = array<i64: 0>, kind = "map", nodes = [], errors = []} : memref<?xf32>
}

// -----

qnn_exec.kernel map @k {
^bb0(%buffer: memref<?xf32>):
  %x = qnn_exec.read %buffer at affine_map<() -> (0)> : memref<?xf32> -> tensor<f32>
  qnn_exec.write %x to %buffer at affine_map<() -> (0)> : tensor<f32> -> memref<?xf32>
}
qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{passes other buffers than @k takes}}
  qnn_exec.dispatch @k(%in, %out) {offsets = array<i64: 0, 0>, kind = "map", nodes = [], errors = []} : memref<?xf32>, memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{reads an i64 or a boolean, got 'f32'}}
  qnn_exec.measure %in {offset = 0, symbol = 0, message = ""} : memref<?xf32>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{needs a value for each of its 2 symbols, got 1}}
  qnn_exec.assign [0, 0] = affine_map<() -> (0)>
}

// -----

qnn_exec.program @main (tensor<f32>) -> tensor<f32> attributes {qnn.symbols = ["n"]} {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{binds the symbol 1, which qnn.symbols lacks}}
  qnn_exec.assign [1] = affine_map<() -> (0)>
}
