// RUN: qnn-opt %s -qnn-lower="to=vector target=amx" | FileCheck %s

// The rows of a matmul are one line, so no strip is found by dividing by an open size.
//     CHECK: "llvm.x86.tilezero"
// CHECK-NOT: arith.divui
//     CHECK: "llvm.x86.tilerelease"
!rows = tensor<?x96xui8, affine_map<()[s0] -> (s0, 96)>>
!sums = tensor<?x64xi32, affine_map<()[s0] -> (s0, 64)>>
func.func @main(%x: !rows) -> !sums attributes {qnn.symbols = ["rows"]} {
  %w = qnn.constant dense<2> : tensor<96x64xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (!rows, tensor<96x64xi8>, tensor<ui8>, tensor<i8>) -> !sums
  return %y : !sums
}
