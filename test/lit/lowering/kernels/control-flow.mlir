// RUN: qnn-opt %s -split-input-file -convert-qnn-to-linalg -qnn-form-kernels -mlir-print-local-scope | FileCheck %s

// The carried value has two buffers that trade places, and the stack is written in place.
// CHECK-LABEL: qnn_exec.program @counted
//       CHECK:   %[[NOW:.+]] = qnn_exec.buffer affine_map<() -> (16)>
//  CHECK-NEXT:   qnn_exec.dispatch {{.*}}(%arg0, %[[NOW]])
//  CHECK-NEXT:   qnn_exec.assign [0] = affine_map<() -> (0)>
//  CHECK-NEXT:   %[[STACK:.+]] = qnn_exec.buffer affine_map<() -> (48)>
//  CHECK-NEXT:   qnn_exec.while affine_map<()[s0] -> (-s0 + 3)>
//  CHECK-NEXT:     %[[NEXT:.+]] = qnn_exec.buffer
//  CHECK-NEXT:     qnn_exec.dispatch {{.*}}(%[[NOW]], %[[NEXT]], %[[STACK]])
//  CHECK-NEXT:     qnn_exec.exchange %[[NOW]], %[[NEXT]]
//  CHECK-NEXT:     qnn_exec.assign [0] = affine_map<()[s0] -> (s0 + 1)>
func.func @counted(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<3x4xf32>) {
  %y:2 = qnn.loop carrying(%x) {count = affine_map<() -> (3)>, counter = 0} : (tensor<4xf32>) -> (tensor<4xf32>, tensor<3x4xf32>) {
  ^bb0(%now: tensor<4xf32>):
    %next = qnn.elementwise sqrt %now : (tensor<4xf32>) -> tensor<4xf32>
    qnn.yield %next, %next : tensor<4xf32>, tensor<4xf32>
  }
  return %y#0, %y#1 : tensor<4xf32>, tensor<3x4xf32>
}

// -----

// Each branch sizes the result, and the output is allocated afterwards.
// CHECK-LABEL: qnn_exec.program @branches
//       CHECK:   qnn_exec.measure %arg0 {{.*}} symbol = 1
//  CHECK-NEXT:   %[[RESULT:.+]] = qnn_exec.buffer affine_map<() -> (0)>
//  CHECK-NEXT:   qnn_exec.if affine_map<()[s0, s1] -> (s1)>
//  CHECK-NEXT:     qnn_exec.grow %[[RESULT]] to affine_map<() -> (16)>
//       CHECK:     qnn_exec.assign [0] = affine_map<() -> (4)>
//       CHECK:     qnn_exec.grow %[[RESULT]] to affine_map<() -> (36)>
//       CHECK:     qnn_exec.assign [0] = affine_map<() -> (9)>
//       CHECK:   qnn_exec.deliver %arg3
//  CHECK-NEXT:   qnn_exec.dispatch {{.*}}(%[[RESULT]], %arg3)
!either = tensor<?xf32, affine_map<()[s0] -> (s0)>>
func.func @branches(%c: tensor<i1>, %a: tensor<4xf32>, %b: tensor<9xf32>) -> !either {
  %y = qnn.if %c {binds = array<i64: 0>} : (tensor<i1>) -> !either {
    qnn.yield %a : tensor<4xf32>
  } else {
    qnn.yield %b : tensor<9xf32>
  }
  return %y : !either
}

// -----

// A check of the inputs moves to the start, and one of a measured size to just after it.
// CHECK-LABEL: qnn_exec.program @checks
//  CHECK-NEXT: ^bb0
//  CHECK-NEXT:   qnn.require {{.*}} "early"
//  CHECK-NEXT:   qnn_exec.measure
//  CHECK-NEXT:   qnn.require {{.*}} "late"
//  CHECK-NEXT:   qnn_exec.dispatch
!input = tensor<?xf32, affine_map<()[s0] -> (s0)>>
func.func @checks(%x: !input, %n: tensor<i64>) -> !input {
  qnn.measure %n, "negative" {symbol = 1} : tensor<i64>
  %y = qnn.elementwise sqrt %x : (!input) -> !input
  qnn.require affine_map<()[s0, s1] -> (s0 - s1)>, "late"
  qnn.require affine_map<()[s0] -> (s0 - 1)>, "early"
  return %y : !input
}
