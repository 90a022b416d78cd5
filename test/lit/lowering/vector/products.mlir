// RUN: qnn-opt %s -split-input-file -qnn-lower="to=vector target=avx2" -mlir-print-local-scope | FileCheck %s

// Six rows by two registers stay in the loop's arguments. Each step loads the panel's row once.
//   CHECK-LABEL: qnn_exec.routine
//         CHECK:   %{{.+}}:12 = scf.for
// CHECK-COUNT-2:     vector.load {{.*}} vector<8xf32>
//CHECK-COUNT-12:     math.fma {{.*}} vector<8xf32>
//         CHECK:     scf.yield
//         CHECK: qnn_exec.program @panels
func.func @panels(%x: tensor<6x20xf32>) -> tensor<6x16xf32> {
  %w = qnn.constant dense<2.0> : tensor<20x16xf32>
  %y = qnn.matmul %x, %w : (tensor<6x20xf32>, tensor<20x16xf32>) -> tensor<6x16xf32>
  return %y : tensor<6x16xf32>
}

// -----

// The quads of a run are added in 16 bits, and widened once.
// CHECK-LABEL: qnn_exec.routine
//       CHECK:   "llvm.x86.avx2.pmadd.ub.sw"
//       CHECK:   arith.addi {{.*}} vector<16xi16>
//       CHECK:   "llvm.x86.avx2.pmadd.wd"
//   CHECK-NOT:   pmadd.ub.sw
//       CHECK:   scf.yield
//       CHECK: qnn_exec.program @scheduled
func.func @scheduled(%x: tensor<1x64xui8>) -> tensor<1x16xi32> {
  %w = qnn.constant dense<2> : tensor<64x16xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<1x64xui8>, tensor<64x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x16xi32>
  return %y : tensor<1x16xi32>
}

// -----

// Weights that leave no room for a schedule. Products of any size share the subroutine that grades,
// and those of one width the one that multiplies. Its loops take 4, 2 and 1 quads, and 2 halves.
// They stand twice, and for a few rows they prefetch as they go.
//   CHECK-LABEL: qnn_exec.subroutine @grade_codes
//         CHECK: qnn_exec.subroutine @multiply_grades_by_48
// CHECK-COUNT-108:  "llvm.x86.avx2.pmadd.ub.sw"
//     CHECK-NOT:   pmadd.ub.sw
//         CHECK: qnn_exec.routine
//         CHECK:   qnn_exec.call @grade_codes
//         CHECK:   qnn_exec.call @multiply_grades_by_48
//     CHECK-NOT: qnn_exec.subroutine @grade_codes
//         CHECK:   qnn_exec.call @multiply_grades_by_64
//   CHECK-LABEL: qnn_exec.program @screened
func.func @screened(%x: tensor<6x64xui8>, %other: tensor<9x96xui8>) -> (tensor<6x48xi32>, tensor<9x64xi32>) {
  %w = qnn.constant dense<127> : tensor<64x48xi8>
  %v = qnn.constant dense<127> : tensor<96x64xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<6x64xui8>, tensor<64x48xi8>, tensor<ui8>, tensor<i8>) -> tensor<6x48xi32>
  %z = qnn.matmul %other, %v zero_points(%xz, %wz) : (tensor<9x96xui8>, tensor<96x64xi8>, tensor<ui8>, tensor<i8>) -> tensor<9x64xi32>
  return %y, %z : tensor<6x48xi32>, tensor<9x64xi32>
}

// -----

// A tile's 36 cells are widened and transformed in 16 bits, multiplied point by point, and
// transformed back into 16 pixels, times the inverse of 9.
//    CHECK-LABEL: qnn_exec.subroutine @winograd_inputs
// CHECK-COUNT-36:   arith.extui {{.*}} vector<16xi8> to vector<16xi16>
//          CHECK: qnn_exec.subroutine @winograd_points
//          CHECK:   "llvm.x86.avx2.pmadd.wd"
//    CHECK-LABEL: qnn_exec.routine
// CHECK-COUNT-16:   arith.muli {{.*}} vector<8xi32>
//          CHECK: qnn_exec.program @winograd
func.func @winograd(%x: tensor<1x18x18x32xui8>) -> tensor<1x16x16x32xi32> {
  %w = qnn.constant dense<2> : tensor<32x3x3x32xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.conv %x, %w zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>}
      : (tensor<1x18x18x32xui8>, tensor<32x3x3x32xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x16x16x32xi32>
  return %y : tensor<1x16x16x32xi32>
}

// -----

// With two columns the lanes run along the sum, so no code is broadcast.
//    CHECK-LABEL: qnn_exec.routine
//          CHECK:   %{{.+}}:12 = scf.for
//      CHECK-NOT:     vector.broadcast
// CHECK-COUNT-12:     "llvm.x86.avx2.pmadd.wd"
//          CHECK: qnn_exec.program @dots
func.func @dots(%x: tensor<36x96xui8>) -> tensor<36x2xi32> {
  %w = qnn.constant dense<127> : tensor<96x2xi8>
  %xz = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %y = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<36x96xui8>, tensor<96x2xi8>, tensor<ui8>, tensor<i8>) -> tensor<36x2xi32>
  return %y : tensor<36x2xi32>
}

// -----

// A lone row behind a ReLU reads the lines of eight listed codes at a time, and fetches eight more.
//         CHECK: qnn_exec.routine @kernel_1
//         CHECK:   math.cttz
// CHECK-COUNT-8:   memref.prefetch
//         CHECK:   x86.avx2.pmadd.ub.sw
//         CHECK: qnn_exec.program @lone_row
func.func @lone_row(%x: tensor<1x16xui8>) -> tensor<1x512xi32> {
  %zero = qnn.constant dense<0> : tensor<ui8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %first = qnn.constant dense<1> : tensor<16x512xi8>
  %sums = qnn.matmul %x, %first zero_points(%zero, %wz) : (tensor<1x16xui8>, tensor<16x512xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x512xi32>
  %codes = qnn.cast %sums : (tensor<1x512xi32>) -> tensor<1x512xui8>
  %second = qnn.constant dense<2> : tensor<512x512xi8>
  %y = qnn.matmul %codes, %second zero_points(%zero, %wz) : (tensor<1x512xui8>, tensor<512x512xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x512xi32>
  return %y : tensor<1x512xi32>
}
