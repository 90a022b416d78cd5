// Bytecode that qnn 0.1.0 wrote, with each op whose attributes have gained forms since.
// RUN: qnn-opt %S/Inputs/version-1.mlirbc -qnn-check-model -mlir-print-local-scope | FileCheck %s

// CHECK: qnn.require affine_map<()[s0] -> (s0 - 2)>, "chosen" {assumed}
// CHECK: qnn.conv {{.*}} pads = array<i64: 1, 0>
// CHECK: qnn.pool max {{.*}} pads = array<i64: 0, 1>
// CHECK: qnn.elementwise min
// CHECK: qnn.pad {{.*}} {low = array<i64: 0, 3, 0>}
