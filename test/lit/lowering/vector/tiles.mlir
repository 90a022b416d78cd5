// RUN: qnn-opt %s -qnn-lower="to=vector target=amx" | FileCheck %s
// RUN: qnn-opt %s -qnn-lower="to=vector target=amx portable=true" | FileCheck %s --check-prefix=PORTABLE

// The sum has 24 quads, so a multiplication takes 12: 48 bytes of each of the 14 rows in a strip.
//         CHECK: dense<[1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 64, 0, 64, 0, 64, 0, 64, 0, 48, 0, 48, 0, 64, 0, 64, 0, 0,
// CHECK-COUNT-6: memref.store %c14_i8
// CHECK-COUNT-2: memref.store %c12_i8
//         CHECK: "llvm.x86.ldtilecfg"
// CHECK-COUNT-4: "llvm.x86.tilezero"
//         CHECK: scf.for {{.*}} step %c12
//         CHECK:   "llvm.x86.tileloadd64"(%c4_i8,
//         CHECK:   "llvm.x86.tileloadd64"(%c6_i8,
//         CHECK:   "llvm.x86.tdpbusd"(%c0_i8, %c4_i8, %c6_i8)
//         CHECK:   "llvm.x86.tileloadd64"(%c7_i8,
//         CHECK:   "llvm.x86.tdpbusd"(%c1_i8, %c4_i8, %c7_i8)
//         CHECK:   "llvm.x86.tileloadd64"(%c5_i8,
//         CHECK:   "llvm.x86.tdpbusd"(%c2_i8, %c5_i8, %c6_i8)
//         CHECK:   "llvm.x86.tdpbusd"(%c3_i8, %c5_i8, %c7_i8)
// The rows of the pair before are finished within the same loop.
//     CHECK-NOT:   tilestored64
//         CHECK:   vector.store
// CHECK-COUNT-4: "llvm.x86.tilestored64"
//         CHECK: "llvm.x86.tilerelease"

//     PORTABLE: memref.alloca() {{.*}} memref<8192xi8>
// PORTABLE-NOT: call_intrinsic
func.func @main(%x: tensor<56x96xui8>) -> tensor<56x64xi32> {
  %w = qnn.constant dense<2> : tensor<96x64xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<56x96xui8>, tensor<96x64xi8>, tensor<ui8>, tensor<i8>) -> tensor<56x64xi32>
  return %y : tensor<56x64xi32>
}
