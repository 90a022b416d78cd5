// RUN: qnn-opt %s -qnn-plan-arena -mlir-print-local-scope | FileCheck %s

!floats = memref<?xf32>
!vector = tensor<?xf32, affine_map<()[s0] -> (s0)>>
#bytes = affine_map<()[s0] -> (s0 * 64)>

qnn_exec.kernel map @k {
^bb0(%from: !floats, %unused: !floats, %to: !floats):
  %x = qnn_exec.read %from at affine_map<() -> (0)> : !floats -> tensor<f32>
  qnn_exec.write %x to %to at affine_map<() -> (0)> : tensor<f32> -> !floats
}

// The third buffer reuses the first one's slot. Weights lie in the order of their use.
// CHECK-LABEL: qnn_exec.program @chain
//       CHECK:   qnn_exec.weights {offset = 128 : i64}
//       CHECK:   qnn_exec.weights {offset = 0 : i64}
//       CHECK:   qnn_exec.buffer {{.*}} {slot = 0 : i64}
//       CHECK:   qnn_exec.buffer {{.*}} {slot = 1 : i64}
//       CHECK:   qnn_exec.buffer {{.*}} {slot = 0 : i64}
qnn_exec.program @chain (!vector) -> !vector {
^bb0(%in: !floats, %out: !floats):
  %second = qnn_exec.weights dense<1.0> : tensor<4xf32> -> !floats
  %first = qnn_exec.weights dense<2.0> : tensor<17xf32> -> !floats
  %a = qnn_exec.buffer #bytes : !floats
  qnn_exec.dispatch @k(%in, %first, %a) {offsets = array<i64: 0, 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats, !floats
  %b = qnn_exec.buffer #bytes : !floats
  qnn_exec.dispatch @k(%a, %first, %b) {offsets = array<i64: 0, 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats, !floats
  %c = qnn_exec.buffer #bytes : !floats
  qnn_exec.dispatch @k(%b, %second, %c) {offsets = array<i64: 0, 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats, !floats
  qnn_exec.dispatch @k(%c, %second, %out) {offsets = array<i64: 0, 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats, !floats
}

// What a loop reads stays until its end, and what its counter sizes is late.
// CHECK-LABEL: qnn_exec.program @loop
//       CHECK:   qnn_exec.buffer {{.*}} {slot = 0 : i64}
//       CHECK:   qnn_exec.while
//       CHECK:     qnn_exec.buffer {{.*}} {late, slot = 1 : i64}
//       CHECK:     qnn_exec.buffer {{.*}} {slot = 2 : i64}
qnn_exec.program @loop (!vector) -> !vector attributes {qnn.symbols = ["n", "i"]} {
^bb0(%in: !floats, %out: !floats):
  %a = qnn_exec.buffer #bytes : !floats
  qnn_exec.assign [1] = affine_map<() -> (0)>
  qnn_exec.while affine_map<()[s0, s1] -> (s0 - s1)> {
    %b = qnn_exec.buffer affine_map<()[s0, s1] -> (s1 * 64)> : !floats
    qnn_exec.dispatch @k(%a, %in, %b) {offsets = array<i64: 0, 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats, !floats
    %c = qnn_exec.buffer #bytes : !floats
    qnn_exec.dispatch @k(%b, %in, %c) {offsets = array<i64: 0, 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats, !floats
    qnn_exec.assign [1] = affine_map<()[s0, s1] -> (s1 + 1)>
  }
}
