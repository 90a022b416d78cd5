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
