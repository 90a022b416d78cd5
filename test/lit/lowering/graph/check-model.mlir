// RUN: qnn-opt %s -split-input-file -verify-diagnostics -qnn-check-model -mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func.func @canonical_shapes(
//  CHECK-SAME:   qnn.symbols = ["s0"]
//       CHECK:   qnn.concat {{.*}} -> tensor<?xf32, affine_map<()[s0] -> (s0 * 2)>>
!one = tensor<?xf32, affine_map<()[s0] -> (s0)>>
!two = tensor<?xf32, affine_map<()[s0, s1] -> ((s0 + 1) * (s0 + 1) - s0 * s0 - 1)>>
func.func @canonical_shapes(%x: !one) -> !two {
  %y = qnn.concat %x, %x {axis = 0} : (!one, !one) -> !two
  return %y : !two
}

// -----

// CHECK-LABEL: func.func @slice_must_fit(
//       CHECK:   qnn.require affine_map<()[s0] -> (s0 * 4 - 16)>, "node 'head' would reach outside
!any = tensor<?xf32, affine_map<()[s0] -> (s0)>>
func.func @slice_must_fit(%x: !any) -> tensor<4xf32> {
  %y = qnn.slice %x {starts = affine_map<() -> (0)>, steps = array<i64: 1>} : (!any) -> tensor<4xf32> loc("head")
  return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: func.func @empty_sum(
//   CHECK-NOT:   qnn.matmul
//       CHECK:   qnn.broadcast
func.func @empty_sum(%a: tensor<2x0xf32>, %b: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %y = qnn.matmul %a, %b : (tensor<2x0xf32>, tensor<0x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// -----

func.func @elided() -> tensor<32xf32> {
  // expected-error @+1 {{the weights of this module are elided}}
  %w = qnn.constant dense_resource<__elided__> : tensor<32xf32>
  return %w : tensor<32xf32>
}

// -----

func.func @foreign(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @+1 {{'arith.negf' cannot be part of a model}}
  %y = arith.negf %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

func.func @unbound() -> tensor<i64> {
  // expected-error @+1 {{the symbol s0 is no input's dimension}}
  %n = qnn.size affine_map<()[s0] -> (s0)> : tensor<i64>
  return %n : tensor<i64>
}

// -----

// CHECK-LABEL: func.func @checks_follow_their_symbols(
//  CHECK-SAME:   qnn.symbols = ["s0", "s1"]
//  CHECK-NEXT:   qnn.measure
//  CHECK-NEXT:   qnn.require affine_map<()[s0, s1] -> (s1 - 1)>, "node 'shorter'
//  CHECK-NEXT:   qnn.if
//  CHECK-NEXT:     qnn.require affine_map<()[s0] -> (s0 - 1)>, "node 'first'
//       CHECK:   } else {
//   CHECK-NOT:     qnn.require
!any = tensor<?xf32, affine_map<()[s0] -> (s0)>>
!shorter = tensor<?xi64, affine_map<()[s0, s1] -> (s1 - 1)>>
func.func @checks_follow_their_symbols(%c: tensor<i1>, %n: tensor<i64>, %x: !any, %z: tensor<1xf32>) -> (tensor<1xf32>, !shorter) {
  qnn.measure %n, "negative" {symbol = 1} : tensor<i64>
  %y = qnn.if %c : (tensor<i1>) -> tensor<1xf32> {
    %first = qnn.slice %x {starts = affine_map<() -> (0)>, steps = array<i64: 1>} : (!any) -> tensor<1xf32> loc("first")
    qnn.yield %first : tensor<1xf32>
  } else {
    qnn.yield %z : tensor<1xf32>
  }
  %steps = qnn.iota : !shorter loc("shorter")
  return %y, %steps : tensor<1xf32>, !shorter
}

// -----

// CHECK-LABEL: func.func @listed_assumptions(
//   CHECK-NOT:   qnn.assumptions
//       CHECK:   "needed"{{$}}
//  CHECK-NEXT:   "chosen" {assumed}
func.func @listed_assumptions(%x: tensor<?xf32, affine_map<()[s0] -> (s0)>>) attributes {qnn.assumptions = ["chosen"]} {
  qnn.require affine_map<()[s0] -> (s0 - 1)>, "needed"
  qnn.require affine_map<()[s0] -> (s0 - 2)>, "chosen"
  return
}

// -----

func.func @out_of_scope(%c: tensor<i1>) -> tensor<i64> {
  qnn.if %c : (tensor<i1>) -> () {
    qnn.draw {symbol = 0}
  } else {
  }
  // expected-error @+1 {{the symbol s0 is no input's dimension, and no earlier op}}
  %n = qnn.size affine_map<()[s0] -> (s0)> : tensor<i64>
  return %n : tensor<i64>
}

// -----

func.func @bound_twice(%x: tensor<?xf32, affine_map<()[s0] -> (s0)>>) {
  // expected-error @+1 {{the symbol s0 is bound twice}}
  qnn.draw {symbol = 0}
  return
}

// -----

// CHECK-LABEL: func.func @scatter_needs_a_row(
//       CHECK:   qnn.require affine_map<()[s0] -> (s0 * 2 - 2)>
!rows = tensor<?x4xf32, affine_map<()[s0] -> (s0, 4)>>
func.func @scatter_needs_a_row(%x: !rows, %at: tensor<2xi64>, %new: tensor<2x4xf32>) -> !rows {
  %y = qnn.scatter sum %x, %at, %new : (!rows, tensor<2xi64>, tensor<2x4xf32>) -> !rows
  return %y : !rows
}
