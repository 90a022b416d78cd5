// RUN: qnn-opt %s -emit-bytecode | qnn-opt | qnn-opt -mlir-print-local-scope | FileCheck %s
// RUN: qnn-opt %s -canonicalize -mlir-print-local-scope | FileCheck %s --check-prefix=FOLDED

// CHECK-LABEL: func.func @symbols(
//       CHECK:   qnn.measure %arg0, "negative" {symbol = 0 : i64} : tensor<i64>
//       CHECK:   qnn.define min affine_map<()[s0] -> (s0, 7)> {symbol = 1 : i64}
//       CHECK:   qnn.draw {symbol = 2 : i64}
//       CHECK:   qnn.require affine_map<()[s0] -> (s0 - 1)>, "needed"{{$}}
//       CHECK:   qnn.require affine_map<()[s0] -> (s0 - 2)>, "chosen" {assumed}
// FOLDED-LABEL: func.func @symbols(
//  FOLDED-NEXT:   qnn.measure
//  FOLDED-NEXT:   qnn.define
//  FOLDED-NEXT:   qnn.draw
func.func @symbols(%n: tensor<i64>) {
  qnn.measure %n, "negative" {symbol = 0} : tensor<i64>
  qnn.define min affine_map<()[s0] -> (s0, 7)> {symbol = 1}
  qnn.draw {symbol = 2}
  qnn.require affine_map<()[s0] -> (s0 - 1)>, "needed"
  qnn.require affine_map<()[s0] -> (s0 - 2)>, "chosen" {assumed}
  return
}

!s0 = tensor<?xf32, affine_map<()[s0] -> (s0)>>
!s1 = tensor<?xf32, affine_map<()[s0, s1] -> (s1)>>
!longer = tensor<?xf32, affine_map<()[s0, s1] -> (s1 + 2)>>
!stack = tensor<?x2xf32, affine_map<()[s0] -> (s0, 2)>>

// CHECK-LABEL: func.func @constant_branch(
//       CHECK:   qnn.if %{{.*}} {binds = array<i64: 0>}
//       CHECK:   } else {
// FOLDED-LABEL: func.func @constant_branch(
//  FOLDED-NEXT:   %[[SUM:.*]] = qnn.add %arg1, %arg1
//  FOLDED-NEXT:   qnn.define same affine_map<() -> (3)> {symbol = 0 : i64}
//  FOLDED-NEXT:   %[[NAMED:.*]] = qnn.slice %[[SUM]]
//  FOLDED-NEXT:   return %[[NAMED]]
func.func @constant_branch(%x: tensor<2xf32>, %z: tensor<3xf32>) -> !s0 {
  %no = qnn.constant dense<false> : tensor<i1>
  %y = qnn.if %no {binds = array<i64: 0>} : (tensor<i1>) -> !s0 {
    qnn.yield %x : tensor<2xf32>
  } else {
    %sum = qnn.add %z, %z : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    qnn.yield %sum : tensor<3xf32>
  }
  return %y : !s0
}

// CHECK-LABEL: func.func @growing_loop(
//       CHECK:   qnn.loop while %arg0 carrying(%arg1) {binds = array<i64: 1>, count = affine_map<() -> (9)>, counter = 0 : i64}
func.func @growing_loop(%go: tensor<i1>, %x: tensor<2xf32>) -> (!s1, !stack) {
  %last, %all = qnn.loop while %go carrying(%x)
      {count = affine_map<() -> (9)>, counter = 0, binds = array<i64: 1>}
      : (tensor<i1>, tensor<2xf32>) -> (!s1, !stack) {
  ^bb0(%so_far: !s1):
    %next = qnn.concat %so_far, %x {axis = 0} : (!s1, tensor<2xf32>) -> !longer
    qnn.yield %go, %next, %x : tensor<i1>, !longer, tensor<2xf32>
  }
  return %last, %all : !s1, !stack
}
