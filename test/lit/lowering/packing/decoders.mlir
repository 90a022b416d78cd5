// RUN: qnn-opt %s -split-input-file -qnn-pack-products=target=avx2 | FileCheck %s
// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx2" | FileCheck %s --check-prefix=STEPS

// 20 columns take two panels. A block is 16 * 16 bytes of codes and 16 scales of two bytes.
// CHECK-LABEL: func.func @codes(
//       CHECK:   %[[SUMS:.+]] = qnn.reduce sum {{.*}} -> tensor<7x2x1xi32>
//       CHECK:   %[[PANELS:.+]] = qnn.constant {{.*}} : tensor<2x2x288xui8>
//       CHECK:   qnn_exec.block_product %arg0, %[[PANELS]], %arg1, {{.*}} scale_type = bf16
//       STEPS: llvm.call_intrinsic "llvm.x86.avx2.pmadd.ub.sw"
//       STEPS: qnn_exec.dispatch {{.*}} integer = true, kind = "blocks"
func.func @codes(%x: tensor<7x64xi8>, %steps: tensor<7x2xf32>) -> tensor<7x20xf32> {
  %codes = qnn.constant dense<33> : tensor<20x2x16xui8>
  %scales = qnn.constant dense<0.25> : tensor<20x2xf32>
  %zero = qnn.constant dense<8> : tensor<ui8>
  %y = qnn.block_matmul %x, %codes, %scales, %zero, %steps {bits = 4} : (tensor<7x64xi8>, tensor<20x2x16xui8>, tensor<20x2xf32>, tensor<ui8>, tensor<7x2xf32>) -> tensor<7x20xf32>
  return %y : tensor<7x20xf32>
}

// -----

!past = tensor<1x1x?x8xf32, affine_map<()[s0] -> (1, 1, s0, 8)>>
!present = tensor<1x1x?x8xf32, affine_map<()[s0] -> (1, 1, s0 + 1, 8)>>
!row = tensor<1x1x1x8xf32>

// CHECK-LABEL: func.func @cache(
//       CHECK:   %[[PAST:.+]] = qnn_exec.lay_out %arg0 {transposed}
//       CHECK:   %[[KEYS:.+]] = qnn_exec.overwrite %arg1, %[[PAST]], %arg2 {{.*}} qnn_exec.kept = array<i64: 0, 1>
//       CHECK:   qnn_exec.attend %arg1, %[[KEYS]],
// STEPS-LABEL: qnn_exec.program @cache
//  STEPS-SAME:   qnn.kept = [{input = 0 : i64, output = 1 : i64}], qnn.streaming = 1
//       STEPS:   %[[KEPT:.+]] = qnn_exec.buffer {{.*}} {kept, late
//  STEPS-NEXT:   qnn_exec.if
//  STEPS-NEXT:     qnn_exec.dispatch @{{.+}}(%arg0, %[[KEPT]])
//  STEPS-NEXT:   } else {
//  STEPS-NEXT:   }
//  STEPS-NEXT:   qnn_exec.dispatch @{{.+}}(%arg1, %[[KEPT]], %arg2, %[[KEPT]])
func.func @cache(%past: !past, %new: !row, %at: tensor<1xi64>, %begin: tensor<1x1xi64>, %end: tensor<1x1xi64>, %sinks: tensor<1xf32>) -> (!row, !present) {
  %present = qnn.append %past, %new, %at : (!past, !row, tensor<1xi64>) -> !present
  %y = qnn.attention %new, %present, %present, %begin, %end, %sinks {scale = 1.0 : f32} : (!row, !present, !present, tensor<1x1xi64>, tensor<1x1xi64>, tensor<1xf32>) -> !row
  return %y, %present : !row, !present
}
