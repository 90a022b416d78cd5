// RUN: qnn-opt %s -qnn-lower="to=vector target=amx" | FileCheck %s

// The 50 rows are two tiles of 25, whose halves have 13. A block is eight quads, and here the rows
// are the signed side. The configuration is outside all loops.
//   CHECK-LABEL: qnn_exec.routine @kernel_1
//     CHECK-NOT: scf.for
// CHECK-COUNT-6: memref.store %c13_i8
// CHECK-COUNT-2: memref.store %c8_i8
//         CHECK: "llvm.x86.ldtilecfg"
// CHECK-COUNT-4: "llvm.x86.tilezero"
// CHECK-COUNT-4: "llvm.x86.tdpbsud"
// CHECK-COUNT-4: "llvm.x86.tilestored64"
//         CHECK: scf.for {{.*}} to %c25
//         CHECK:   math.fma
//         CHECK: "llvm.x86.tilerelease"
func.func @main(%x: tensor<50x64xi8>, %xs: tensor<50x2xf32>) -> tensor<50x32xf32> {
  %w = qnn.constant dense<2> : tensor<32x2x16xui8>
  %s = qnn.constant dense<0.5> : tensor<32x2xf32>
  %z = qnn.constant dense<8> : tensor<ui8>
  %y = qnn.block_matmul %x, %w, %s, %z, %xs {bits = 4}
      : (tensor<50x64xi8>, tensor<32x2x16xui8>, tensor<32x2xf32>, tensor<ui8>, tensor<50x2xf32>) -> tensor<50x32xf32>
  return %y : tensor<50x32xf32>
}
