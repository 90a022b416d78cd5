// RUN: qnn-opt %s -qnn-lower="to=fused" | FileCheck %s --check-prefix=FUSED
// RUN: qnn-opt %s -qnn-lower="to=linalg target=avx512-vnni" | FileCheck %s --check-prefix=LINALG
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx512-vnni" | FileCheck %s -DDOT=x86.avx512.vpdpbusd.512
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx-vnni" | FileCheck %s -DDOT=x86.avx512.vpdpbusd.256
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx512-bw" | FileCheck %s -DDOT=x86.avx512.pmaddubs.w.512
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx2" | FileCheck %s -DDOT=x86.avx2.pmadd.ub.sw
// RUN: qnn-opt %s -qnn-lower="to=vector target=x86-64" | FileCheck %s -DDOT=x86.sse2.pmadd.wd
// RUN: qnn-opt %s -qnn-lower="to=vector target=neon-dot" | FileCheck %s -DDOT=aarch64.neon.sdot
// RUN: qnn-opt %s -qnn-lower="to=vector target=neon-i8mm" | FileCheck %s -DDOT=aarch64.neon.usmmla
// RUN: qnn-opt %s -qnn-lower="to=vector target=neon-i8mm portable=true" | FileCheck %s --check-prefix=PORTABLE

// Each stage can be read back and taken on from there.
// RUN: qnn-opt %s -qnn-lower="to=fused" \
// RUN:   | qnn-opt -qnn-lower="from=fused to=linalg target=avx2" \
// RUN:   | qnn-opt -qnn-lower="from=linalg to=vector target=avx2" \
// RUN:   | qnn-opt -convert-qnn-to-llvm | qnn-opt | FileCheck %s --check-prefix=LLVM

//  FUSED-NOT: qnn.dequantize
//      FUSED: qnn.matmul {{.*}} zero_points
//      FUSED: qnn.requantize

// LINALG-NOT: qnn.matmul
//     LINALG: linalg.generic {{.*}}qnn.tile = array<i64: 2, 8,

//      CHECK: func.func private @kernel_0
//      CHECK: llvm.call_intrinsic "llvm.[[DOT]]"
//  CHECK-NOT: linalg.generic
//      CHECK: func.func @main
//      CHECK: qnn.dispatch {{.*}} kind = "matmul"

// PORTABLE-NOT: call_intrinsic
//     PORTABLE: arith.muli {{.*}} vector<4xi32>
// PORTABLE-NOT: call_intrinsic

//      LLVM: qnn.steps = [{{.*}}kind = "matmul"
//      LLVM: llvm.func hidden @kernel_0(%arg0: !llvm.ptr, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: !llvm.ptr, %arg4: i64, %arg5: i64) -> i32
//      LLVM: llvm.mlir.global external constant @qnn_program(dense<[1, 1, 0, 1, 1, 1,
//      LLVM: llvm.mlir.global external constant @qnn_kernels()
//      LLVM: llvm.func @qnn_plan(

#in = affine_map<()[s0] -> (s0, 64)>
#out = affine_map<()[s0] -> (s0, 32)>
func.func @main(%codes: tensor<?x64xui8, #in>) -> tensor<?x32xui8, #out> {
  %weights = qnn.constant dense<3> : tensor<64x32xi8>
  %scale = qnn.constant dense<0.1> : tensor<f32>
  %zero = qnn.constant dense<7> : tensor<ui8>
  %none = qnn.constant dense<0> : tensor<i8>
  %x = qnn.dequantize %codes, %scale, %zero : (tensor<?x64xui8, #in>, tensor<f32>, tensor<ui8>) -> tensor<?x64xf32, #in>
  %w = qnn.dequantize %weights, %scale, %none : (tensor<64x32xi8>, tensor<f32>, tensor<i8>) -> tensor<64x32xf32>
  %sum = qnn.matmul %x, %w : (tensor<?x64xf32, #in>, tensor<64x32xf32>) -> tensor<?x32xf32, #out>
  %y = qnn.quantize %sum, %scale, %zero : (tensor<?x32xf32, #out>, tensor<f32>, tensor<ui8>) -> tensor<?x32xui8, #out>
  return %y : tensor<?x32xui8, #out>
}
