// RUN: qnn-opt %s -split-input-file -qnn-pack-products=target=avx2 | FileCheck %s

// The module records its target. The bias joins the sum, though its constant stands below it.
// CHECK-LABEL: module attributes {qnn_exec.target = #qnn_exec.target<"avx2">}
//       CHECK:   %[[SUM:.+]] = linalg.generic {{.*}} tile = <vectors = 1, rows = 3, {{.*}} signature = "b1[1, 6, 16, 8]"
//       CHECK:   %[[BIASED:.+]] = qnn.add %[[SUM]],
//       CHECK:   qnn.dequantize %[[BIASED]], %{{[0-9a-z]+}}, %{{[0-9]+}} :
func.func @untuned(%x: tensor<6x8xui8>, %xz: tensor<ui8>, %scale: tensor<f32>) -> tensor<6x16xf32> {
  %w = qnn.constant dense<2> : tensor<8x16xi8>
  %wz = qnn.constant dense<0> : tensor<i8>
  %sum = qnn.matmul %x, %w zero_points(%xz, %wz) : (tensor<6x8xui8>, tensor<8x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<6x16xi32>
  %zero = qnn.constant dense<0> : tensor<i32>
  %bias = qnn.constant dense<5> : tensor<16xi32>
  %y = qnn.dequantize %sum, %scale, %zero, %bias : (tensor<6x16xi32>, tensor<f32>, tensor<i32>, tensor<16xi32>) -> tensor<6x16xf32>
  return %y : tensor<6x16xf32>
}

// -----

// A record overrides the cost model as far as the registers allow, and one of zeros declines a form.
// CHECK-LABEL: func.func @tuned(
//       CHECK:   form = scheduled, tile = <vectors = 1, rows = 3, block_rows = 5>
//       CHECK:   form = panels, {{.*}} signature = "b1[1, 7, 16, 8]", declined = true
module attributes {qnn.tuning = {"b1[1, 6, 16, 8]" = array<i64: 4, 8, 5>, "b1[1, 7, 16, 8]" = array<i64: 0, 0, 0>}} {
  func.func @tuned(%a: tensor<6x8xui8>, %b: tensor<7x8xui8>, %xz: tensor<ui8>) -> (tensor<6x16xi32>, tensor<7x16xi32>) {
    %w = qnn.constant dense<2> : tensor<8x16xi8>
    %wz = qnn.constant dense<0> : tensor<i8>
    %x = qnn.matmul %a, %w zero_points(%xz, %wz) : (tensor<6x8xui8>, tensor<8x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<6x16xi32>
    %y = qnn.matmul %b, %w zero_points(%xz, %wz) : (tensor<7x8xui8>, tensor<8x16xi8>, tensor<ui8>, tensor<i8>) -> tensor<7x16xi32>
    return %x, %y : tensor<6x16xi32>, tensor<7x16xi32>
  }
}

// -----

// The rows of known weights become the columns, which fill the lanes.
// CHECK-LABEL: func.func @weights_first(
//       CHECK:   signature = "b4[1, 1, 32, 8]"
func.func @weights_first(%x: tensor<8x1xf32>) -> tensor<32x1xf32> {
  %w = qnn.constant dense<2.0> : tensor<32x8xf32>
  %y = qnn.matmul %w, %x : (tensor<32x8xf32>, tensor<8x1xf32>) -> tensor<32x1xf32>
  return %y : tensor<32x1xf32>
}
