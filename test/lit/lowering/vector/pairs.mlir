// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx512-zen" | FileCheck %s
// RUN: qnn-opt %s -split-input-file -qnn-lower="to=linalg target=avx512-vnni" | FileCheck %s --check-prefix=PLAIN
// RUN: qnn-opt %s -split-input-file -qnn-lower="to=linalg target=avx512-zen" > %t
// RUN: sed 's/form = winograd\(.*\)>}/form = winograd\1, pairs = true>}/' %t \
// RUN:   | not qnn-opt -split-input-file -qnn-lower 2>&1 | FileCheck %s --check-prefix=EDITED

// PLAIN-NOT: pairs
//    EDITED: has weights too large to multiply in pairs

// Twenty sums take three quads of each row in forty multiplications.
//    CHECK-LABEL: qnn_exec.subroutine @start_pairs
//          CHECK:   %{{.+}}:21 = scf.for
// CHECK-COUNT-40:     x86.avx512.vpdpbusd.512
//      CHECK-NOT:     x86.avx512.vpdpbusd.512
//          CHECK:     scf.yield
//          CHECK: qnn_exec.program @small_weights
func.func @small_weights(%x: tensor<64x192xui8>, %xz: tensor<ui8>) -> tensor<64x256xi32> {
  %w = qnn.constant dense<3> : tensor<192x256xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<64x192xui8>, tensor<192x256xi8>, tensor<ui8>, tensor<i8>) -> tensor<64x256xi32>
  return %y : tensor<64x256xi32>
}

// -----

// 144 * 200 leaves no room in 16 bits for an input.
// CHECK: qnn_exec.program @large_taps
func.func @large_taps(%x: tensor<1x24x24x32xui8>, %xz: tensor<ui8>) -> tensor<1x24x24x32xi32> {
  %w = qnn.constant dense<200> : tensor<32x3x3x32xui8>
  %wz = qnn.constant dense<0> : tensor<ui8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x24x24x32xui8>, tensor<32x3x3x32xui8>, tensor<ui8>, tensor<ui8>) -> tensor<1x24x24x32xi32>
  return %y : tensor<1x24x24x32xi32>
}
