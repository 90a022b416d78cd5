// RUN: qnn-opt %s -split-input-file -convert-qnn-to-upstream -verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=qnn

!codes = tensor<?x3xui8, affine_map<()[s0] -> (s0, 3)>>
!sums = tensor<?x2xi32, affine_map<()[s0] -> (s0, 2)>>

// CHECK-LABEL: func.func @layer(
//  CHECK-SAME:     %[[X:.+]]: tensor<?x3xi8> {model.name = "x", model.type = tensor<?x3xui8,
//  CHECK-SAME:     model.symbols = ["batch"]
//       CHECK:   %[[BATCH:.+]] = tensor.dim %[[X]]
//       CHECK:   %[[WEIGHTS:.+]] = arith.constant dense<{{.+}}> : tensor<3x2xi8>
//       CHECK:   %[[CENTERED:.+]] = linalg.generic {{.+}} ins(%[[X]] :
//       CHECK:     arith.extui
//       CHECK:   tensor.empty(%[[BATCH]]) : tensor<?x2xi32>
//       CHECK:   linalg.generic {{.+}} "reduction"]} ins(%[[CENTERED]], %[[WEIGHTS]] :
func.func @layer(%x: !codes {qnn.name = "x"}) -> !sums attributes {qnn.symbols = ["batch"]} {
  %w = qnn.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi8>
  %xz = qnn.constant dense<7> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz)
      : (!codes, tensor<3x2xi8>, tensor<ui8>, tensor<i8>) -> !sums
  return %y : !sums
}

// -----

// CHECK-LABEL: func.func @interleaved(
//       CHECK:   tensor.pad {{.+}} high[12]
//       CHECK:   ins(%{{.+}} : tensor<2x16xf32>) outs(%{{.+}} : tensor<16xf32>)
// CHECK-COUNT-5:   arith.addf
func.func @interleaved(%x: tensor<20xf32>) -> tensor<1xf32> {
  %y = qnn.reduce sum %x {axes = array<i64: 0>, interleaved} : (tensor<20xf32>) -> tensor<1xf32>
  return %y : tensor<1xf32>
}
