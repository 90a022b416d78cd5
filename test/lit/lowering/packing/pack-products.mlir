// RUN: qnn-opt %s -qnn-pack-products=target=avx512-vnni -canonicalize -mlir-print-local-scope | FileCheck %s
// RUN: qnn-opt %s -qnn-pack-products=target=avx2 -canonicalize | FileCheck %s --check-prefix=AVX2
// RUN: not qnn-opt %s -qnn-pack-products=target=z80 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: unknown target 'z80'; choose avx512-zen, avx512-vnni,

// The zero point's term is -7 * (3 * 3 * 8) * 2, and the padding holds the zero point.
// CHECK-LABEL: func.func @conv(
//   CHECK-DAG:   %[[ZERO:.+]] = qnn.constant dense<7> : tensor<ui8>
//   CHECK-DAG:   %[[TERM:.+]] = qnn.constant dense<-1008> : tensor<16xi32>
//   CHECK-DAG:   %[[PACKED:.+]] = qnn.constant {{.*}} : tensor<1x3x3x2x16x4xi8>
//       CHECK:   %[[PADDED:.+]] = qnn.pad %arg0, %[[ZERO]] {{.*}} -> tensor<1x7x7x8xui8>
//       CHECK:   %[[SUM:.+]] = linalg.generic
//  CHECK-SAME:     (d0, d1 + d4, d2 + d5, d6 * 4 + d7)
//  CHECK-SAME:     (d3 floordiv 16, d4, d5, d6, d3 mod 16, d7)
//  CHECK-SAME:     ins(%[[PADDED]], %[[PACKED]] :
//       CHECK:   qnn.add %[[SUM]], %[[TERM]]
//  AVX2-LABEL: func.func @conv(
//        AVX2:   linalg.generic {{.*}} tensor<18x4xi8>) {{.*}}form = scheduled, {{.*}} runs = [6, 3]
func.func @conv(%x: tensor<1x5x5x8xui8>) -> tensor<1x5x5x16xi32> {
  %w = qnn.constant dense<2> : tensor<16x3x3x8xi8>
  %xz = qnn.constant dense<7> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x5x5x8xui8>, tensor<16x3x3x8xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x5x5x16xi32>
  return %y : tensor<1x5x5x16xi32>
}

// Weights this large would saturate, so AVX2 widens both operands.
//  AVX2-LABEL: func.func @heavy_weights(
//        AVX2:   linalg.generic {{.*}} : tensor<4x8xi16>, tensor<1x4x16x2xi16>)
func.func @heavy_weights(%x: tensor<4x8xui8>, %xz: tensor<ui8>) -> tensor<4x16xi32> {
  %w = qnn.constant dense<127> : tensor<8x16xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<4x8xui8>, tensor<8x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<4x16xi32>
  return %y : tensor<4x16xi32>
}

// CHECK-LABEL: func.func @everything_at_run_time(
//   CHECK-DAG:   qnn.reduce sum {{.*}} -> tensor<1x20xi32>
//   CHECK-DAG:   qnn.reduce sum {{.*}} -> tensor<4x1xi32>
//       CHECK:   %[[PACKED:.+]] = qnn.transpose {{.*}} -> tensor<1x2x32x4xi8>
//       CHECK:   linalg.generic {{.*}} %[[PACKED]] : tensor<4x8xui8>,
func.func @everything_at_run_time(%a: tensor<4x7xui8>, %b: tensor<7x20xi8>, %az: tensor<ui8>, %bz: tensor<i8>) -> tensor<4x20xi32> {
  %y = qnn.matmul %a, %b zero_points(%az, %bz) : (tensor<4x7xui8>, tensor<7x20xi8>, tensor<ui8>, tensor<i8>) -> tensor<4x20xi32>
  return %y : tensor<4x20xi32>
}

// CHECK-LABEL: func.func @depthwise(
//       CHECK:   linalg.generic {{.*}} tensor<3x32xi32>) {{.*}}#qnn_exec.reduction<wide_dot>
func.func @depthwise(%x: tensor<1x9x32xui8>, %xz: tensor<ui8>) -> tensor<1x7x32xi32> {
  %w = qnn.constant dense<-2> : tensor<32x3x1xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1>, dilations = array<i64: 1>, pads = array<i64: 0, 0>, groups = 32}
      : (tensor<1x9x32xui8>, tensor<32x3x1xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x7x32xi32>
  return %y : tensor<1x7x32xi32>
}

// The input is padded to whole 4x4 tiles, and the weights become 6x6.
// CHECK-LABEL: func.func @winograd(
//       CHECK:   linalg.generic {{.*}} : tensor<1x26x26x32xui8>, tensor<1x6x6x16x32x2xi16>, {{.*}}form = winograd
func.func @winograd(%x: tensor<1x23x23x32xui8>, %xz: tensor<ui8>) -> tensor<1x23x23x32xi32> {
  %w = qnn.constant dense<-128> : tensor<32x3x3x32xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x23x23x32xui8>, tensor<32x3x3x32xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x23x23x32xi32>
  return %y : tensor<1x23x23x32xi32>
}

// 9 * 256 * 127 * 128 is more than 2^25.
// CHECK-LABEL: func.func @sum_too_large_for_winograd(
//   CHECK-NOT:   form = winograd
func.func @sum_too_large_for_winograd(%x: tensor<1x24x24x256xui8>, %xz: tensor<ui8>) -> tensor<1x24x24x32xi32> {
  %w = qnn.constant dense<127> : tensor<32x3x3x256xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x24x24x256xui8>, tensor<32x3x3x256xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x24x24x32xi32>
  return %y : tensor<1x24x24x32xi32>
}

// In an image of open size, the rows and the rest of each quad's place have a table each.
// CHECK-LABEL: func.func @open_image(
//  AVX2-LABEL: func.func @open_image(
//        AVX2:   form = scheduled
// AVX2-COUNT-2:   tensor.extract {{.*}} : tensor<{{[0-9]+}}xi32>
!open = tensor<1x?x?x8xui8, affine_map<()[s0, s1] -> (1, s0, s1, 8)>>
!sums = tensor<1x?x?x16xi32, affine_map<()[s0, s1] -> (1, s0, s1, 16)>>
func.func @open_image(%x: !open, %xz: tensor<ui8>) -> !sums {
  %w = qnn.constant dense<2> : tensor<16x3x5x8xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 2, 1, 2>}
      : (!open, tensor<16x3x5x8xi8>, tensor<ui8>, tensor<i8>) -> !sums
  return %y : !sums
}

// One frame is too few for this window, which says nothing of how many there will be.
// AVX2-LABEL: func.func @open_video(
//       AVX2:   form = winograd
!video = tensor<1x?x16x16x32xui8, affine_map<()[s0] -> (1, s0, 16, 16, 32)>>
!frames = tensor<1x?x16x16x32xi32, affine_map<()[s0] -> (1, s0 - 2, 16, 16, 32)>>
func.func @open_video(%x: !video, %xz: tensor<ui8>) -> !frames {
  %w = qnn.constant dense<2> : tensor<32x3x3x3x32xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1, 1>, dilations = array<i64: 1, 1, 1>, pads = array<i64: 0, 1, 1, 0, 1, 1>}
      : (!video, tensor<32x3x3x3x32xi8>, tensor<ui8>, tensor<i8>) -> !frames
  return %y : !frames
}

// An open image may be too small to deal out to 144 images.
// AVX2-LABEL: func.func @open_and_widely_dilated(
//   AVX2-NOT:   form = winograd
func.func @open_and_widely_dilated(%x: !open, %xz: tensor<ui8>) -> !sums {
  %w = qnn.constant dense<2> : tensor<16x3x3x8xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 12, 12>, pads = array<i64: 12, 12, 12, 12>}
      : (!open, tensor<16x3x3x8xi8>, tensor<ui8>, tensor<i8>) -> !sums
  return %y : !sums
}
