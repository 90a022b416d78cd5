// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx2" | FileCheck %s

// Blocks are loaded by rows, shuffled and stored by columns, with no scalar access.
// CHECK-LABEL: qnn_exec.routine
//   CHECK-NOT:   memref.load
//       CHECK:   vector.load
//       CHECK:   vector.shuffle
//   CHECK-NOT:   memref.store
//       CHECK:   vector.store
//       CHECK: qnn_exec.program @transpose
func.func @transpose(%x: tensor<64x48xf32>) -> tensor<48x64xf32> {
  %y = qnn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<64x48xf32>) -> tensor<48x64xf32>
  return %y : tensor<48x64xf32>
}

// -----

// A table of 256 bytes stays in registers.
// CHECK-LABEL: qnn_exec.routine
//       CHECK:   "llvm.x86.{{.*}}pshuf.b
//       CHECK: qnn_exec.program @look_up
func.func @look_up(%table: tensor<256xui8>, %x: tensor<640xui8>) -> tensor<640xui8> {
  %y = qnn.gather %table, %x {axis = 0} : (tensor<256xui8>, tensor<640xui8>) -> tensor<640xui8>
  return %y : tensor<640xui8>
}

// -----

// An operand that lies across the result is transposed onto the stack, with no scalar access.
// CHECK-LABEL: qnn_exec.routine
//       CHECK:   %[[BLOCK:.+]] = memref.alloca
//   CHECK-NOT:   memref.load
//       CHECK:   vector.store %{{.*}}, %[[BLOCK]]
//       CHECK:   vector.load %[[BLOCK]]
//       CHECK:   arith.addf
//       CHECK: qnn_exec.program @crossing
func.func @crossing(%x: tensor<64x48xf32>, %other: tensor<48x64xf32>) -> tensor<48x64xf32> {
  %turned = qnn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<64x48xf32>) -> tensor<48x64xf32>
  %y = qnn.add %other, %turned : (tensor<48x64xf32>, tensor<48x64xf32>) -> tensor<48x64xf32>
  return %y : tensor<48x64xf32>
}

// -----

// Three planes become pixels in one store.
// CHECK-LABEL: qnn_exec.routine
//   CHECK-NOT:   memref.store
//       CHECK:   vector.store {{.*}} vector<48xi8>
//       CHECK: qnn_exec.program @planes
func.func @planes(%x: tensor<3x640xui8>) -> tensor<640x3xui8> {
  %y = qnn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<3x640xui8>) -> tensor<640x3xui8>
  return %y : tensor<640x3xui8>
}

// -----

// A scale and a shift for each channel, between codes, are one multiply-add.
// CHECK-LABEL: qnn_exec.routine
//   CHECK-NOT:   arith.{{mulf|addf|divf}}
//       CHECK:   math.fma
//   CHECK-NOT:   arith.{{mulf|addf|divf}}
//       CHECK: qnn_exec.program @batch_norm
func.func @batch_norm(%x: tensor<64x2xui8>) -> tensor<64x2xui8> {
  %scale = qnn.constant dense<0.037> : tensor<f32>
  %zero = qnn.constant dense<7> : tensor<ui8>
  %gain = qnn.constant dense<[0.71, -1.3]> : tensor<2xf32>
  %shift = qnn.constant dense<[0.2, 4.1]> : tensor<2xf32>
  %real = qnn.dequantize %x, %scale, %zero : (tensor<64x2xui8>, tensor<f32>, tensor<ui8>) -> tensor<64x2xf32>
  %scaled = qnn.mul %real, %gain : (tensor<64x2xf32>, tensor<2xf32>) -> tensor<64x2xf32>
  %shifted = qnn.add %scaled, %shift : (tensor<64x2xf32>, tensor<2xf32>) -> tensor<64x2xf32>
  %y = qnn.quantize %shifted, %scale, %zero : (tensor<64x2xf32>, tensor<f32>, tensor<ui8>) -> tensor<64x2xui8>
  return %y : tensor<64x2xui8>
}
