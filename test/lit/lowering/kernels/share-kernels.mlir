// RUN: qnn-opt %s -qnn-share-kernels -mlir-print-local-scope | FileCheck %s

!floats = memref<?xf32>
#dense = affine_map<() -> (0, 1)>
!early = tensor<?xf32, affine_map<()[s0] -> (s0)>>
!first = tensor<?xf32, affine_map<()[s0, s1] -> (s1)>>
!second = tensor<?xf32, affine_map<()[s0, s1, s2] -> (s2)>>

// A size that the inputs give stays as it is.
// CHECK-LABEL: qnn_exec.kernel map @early
//       CHECK:   qnn_exec.read {{.*}} -> (s0)>>
qnn_exec.kernel map @early {
^bb0(%from: !floats, %to: !floats):
  %x = qnn_exec.read %from at #dense : !floats -> !early
  qnn_exec.write %x to %to at #dense : !early -> !floats
}

// CHECK-LABEL: qnn_exec.kernel map @first
//       CHECK:   qnn_exec.read {{.*}} -> (s3)>>
//   CHECK-NOT: @second
qnn_exec.kernel map @first {
^bb0(%from: !floats, %to: !floats):
  %x = qnn_exec.read %from at #dense : !floats -> !first
  qnn_exec.write %x to %to at #dense : !first -> !floats
}

qnn_exec.kernel map @second {
^bb0(%from: !floats, %to: !floats):
  %x = qnn_exec.read %from at #dense : !floats -> !second
  qnn_exec.write %x to %to at #dense : !second -> !floats
}

// CHECK-LABEL: qnn_exec.program @main
//  CHECK-SAME:     qnn.symbols = ["n", "a", "b", "parameter3"]
//       CHECK:   qnn_exec.dispatch @early
//  CHECK-NEXT:   qnn_exec.assign [3] = {{.*}} -> (s1)>
//  CHECK-NEXT:   qnn_exec.dispatch @first
//  CHECK-NEXT:   qnn_exec.assign [3] = {{.*}} -> (s2)>
//  CHECK-NEXT:   qnn_exec.dispatch @first
qnn_exec.program @main (!early) -> !early attributes {qnn.symbols = ["n", "a", "b"]} {
^bb0(%in: !floats, %out: !floats):
  qnn_exec.assign [1, 2] = affine_map<()[s0] -> (s0 floordiv 2, s0 floordiv 3)>
  qnn_exec.dispatch @early(%in, %out) {offsets = array<i64: 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats
  qnn_exec.dispatch @first(%in, %out) {offsets = array<i64: 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats
  qnn_exec.dispatch @second(%in, %out) {offsets = array<i64: 0, 0>, kind = "map", nodes = [], errors = []} : !floats, !floats
}
