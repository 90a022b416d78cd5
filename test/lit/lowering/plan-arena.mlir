// RUN: qnn-opt %s -qnn-plan-arena | FileCheck %s

!floats = memref<?xf32>
#bytes = affine_map<()[s0] -> (s0 * 64)>

// The third buffer reuses the first one's slot. Weights lie in the order of their use.
// CHECK-LABEL: func.func @chain(
//  CHECK-NEXT:   qnn.buffer {{.*}} {slot = 0 : i64}
//  CHECK-NEXT:   qnn.buffer {{.*}} {slot = 1 : i64}
//  CHECK-NEXT:   qnn.buffer {{.*}} {slot = 0 : i64}
//  CHECK-NEXT:   qnn.weights {offset = 128 : i64}
//  CHECK-NEXT:   qnn.weights {offset = 0 : i64}
func.func @chain(%in: !floats, %out: !floats) {
  %a = qnn.buffer #bytes : !floats
  %b = qnn.buffer #bytes : !floats
  %c = qnn.buffer #bytes : !floats
  %late = qnn.weights dense<1.0> : tensor<4xf32> -> !floats
  %early = qnn.weights dense<2.0> : tensor<17xf32> -> !floats
  qnn.dispatch @k(%in, %early, %a) {offsets = array<i64: 0, 0, 0>} : !floats, !floats, !floats
  qnn.dispatch @k(%a, %early, %b) {offsets = array<i64: 0, 0, 0>} : !floats, !floats, !floats
  qnn.dispatch @k(%b, %late, %c) {offsets = array<i64: 0, 0, 0>} : !floats, !floats, !floats
  qnn.dispatch @k(%c, %late, %out) {offsets = array<i64: 0, 0, 0>} : !floats, !floats, !floats
  return
}
