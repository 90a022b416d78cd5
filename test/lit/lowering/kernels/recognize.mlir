// A changed body or attribute is compiled as it is written, or refused.

// RUN: qnn-opt %s -qnn-lower="to=linalg target=avx2" > %t
// RUN: qnn-opt %t -canonicalize -cse -qnn-lower -o /dev/null
// RUN: sed '/form = panels/,/yield/ s/arith.addi/arith.subi/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=PANELS
// RUN: sed '/form = panels/,/yield/ s/arith.extsi/arith.extui/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=PANELS
// RUN: sed '/form = scheduled/,/yield/ s/arith.muli\(.*i32\)/arith.addi\1/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=SCHEDULED
// RUN: sed '/form = scheduled/,/yield/ s/cmpi slt/cmpi sle/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=SCHEDULED
// RUN: sed '/form = screened/,/yield/ s/arith.extui/arith.extsi/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=PANELS
// RUN: sed '/form = dots/,/yield/ s/arith.addi/arith.subi/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=PANELS
// RUN: sed 's/form = panels/form = dots/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: sed '/form = winograd/,/yield/ s/arith.extui/arith.extsi/' %t \
// RUN:   | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=WINOGRAD
// RUN: sed 's/target<"avx2">/target<"avx512-vnni">/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: sed 's/qnn_exec.reduction = #qnn_exec.reduction<range>//' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=NO-RANGE
// RUN: sed '/<range>/,/yield/ s/cmpf olt/cmpf ogt/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: sed '/<interleaved>/,/yield/ s/arith.addf/arith.subf/' %t | not qnn-opt -qnn-lower 2>&1 | FileCheck %s --check-prefix=ROWS
// RUN: sed '/<wide_dot>/,/yield/ s/arith.addi/arith.xori/' %t | qnn-opt -qnn-lower=to=vector | FileCheck %s --check-prefix=PLAIN

//    PANELS: has another body than `sum + lhs * rhs`
// SCHEDULED: has another body than that of a scheduled product
//  WINOGRAD: has another body than that of Winograd's convolution
//    TARGET: is packed for another instruction than the target's
//  NO-RANGE: needs exactly one result
//     RANGE: does not find the range of a tensor from zero
//      ROWS: is no sum, product, maximum or minimum of the last axis
//     PLAIN: arith.xori {{.*}} vector<8xi32>

func.func @main(%x: tensor<1x16x16x32xui8>, %xz: tensor<ui8>, %b: tensor<32x16xi8>, %real: tensor<3x9xf32>)
    -> (tensor<256x1xi32>, tensor<256x16xi32>, tensor<256x16xi32>, tensor<256x48xi32>, tensor<1x16x16x32xi32>, tensor<1x14x14x32xi32>, tensor<3x9xui8>, tensor<3x1xf32>) {
  %wz = qnn.constant dense<0> : tensor<i8>
  %rows = qnn.reshape %x : (tensor<1x16x16x32xui8>) -> tensor<256x32xui8>
  %panels = qnn.matmul %rows, %b zero_points(%xz, %wz) : (tensor<256x32xui8>, tensor<32x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<256x16xi32>
  %column = qnn.constant dense<2> : tensor<32x1xi8>
  %dots = qnn.matmul %rows, %column zero_points(%xz, %wz) : (tensor<256x32xui8>, tensor<32x1xi8>, tensor<ui8>, tensor<i8>) -> tensor<256x1xi32>
  %light = qnn.constant dense<2> : tensor<32x16xi8>
  %scheduled = qnn.matmul %rows, %light zero_points(%xz, %wz) : (tensor<256x32xui8>, tensor<32x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<256x16xi32>
  %heavy = qnn.constant dense<127> : tensor<32x48xi8>
  %lowest = qnn.constant dense<0> : tensor<ui8>
  %screened = qnn.matmul %rows, %heavy zero_points(%lowest, %wz) : (tensor<256x32xui8>, tensor<32x48xi8>, tensor<ui8>, tensor<i8>) -> tensor<256x48xi32>
  %square = qnn.constant dense<2> : tensor<32x3x3x32xi8>
  %winograd = qnn.conv %x, %square zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x16x16x32xui8>, tensor<32x3x3x32xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x16x16x32xi32>
  %taps = qnn.constant dense<2> : tensor<32x3x3x1xi8>
  %depthwise = qnn.conv %x, %taps zero_points(%xz, %wz) {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>, groups = 32}
      : (tensor<1x16x16x32xui8>, tensor<32x3x3x1xi8>, tensor<ui8>, tensor<i8>) -> tensor<1x14x14x32xi32>
  %codes:3 = qnn.dynamic_quantize %real : (tensor<3x9xf32>) -> (tensor<3x9xui8>, tensor<f32>, tensor<ui8>)
  %total = qnn.reduce sum %real {axes = array<i64: 1>, interleaved} : (tensor<3x9xf32>) -> tensor<3x1xf32>
  return %dots, %panels, %scheduled, %screened, %winograd, %depthwise, %codes#0, %total
      : tensor<256x1xi32>, tensor<256x16xi32>, tensor<256x16xi32>, tensor<256x48xi32>, tensor<1x16x16x32xi32>, tensor<1x14x14x32xi32>, tensor<3x9xui8>, tensor<3x1xf32>
}
