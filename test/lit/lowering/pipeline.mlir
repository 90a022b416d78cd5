// RUN: qnn-opt %s -qnn-lower="to=fused" | FileCheck %s --check-prefix=FUSED
// RUN: qnn-opt %s -qnn-lower="to=linalg target=avx512-vnni" | FileCheck %s --check-prefix=LINALG
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx512-vnni" | FileCheck %s -DDOT=x86.avx512.vpdpbusd.512
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx512-zen" | FileCheck %s -DDOT=x86.avx512.vpdpbusd.512
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx-vnni" | FileCheck %s -DDOT=x86.avx512.vpdpbusd.256
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx512-bw" | FileCheck %s -DDOT=x86.avx512.pmaddubs.w.512
// RUN: qnn-opt %s -qnn-lower="to=vector target=avx2" | FileCheck %s -DDOT=x86.avx2.pmadd.ub.sw
// RUN: qnn-opt %s -qnn-lower="to=vector target=x86-64" | FileCheck %s -DDOT=x86.sse2.pmadd.wd
// RUN: qnn-opt %s -qnn-lower="to=vector target=neon-dot" | FileCheck %s -DDOT=aarch64.neon.sdot
// RUN: qnn-opt %s -qnn-lower="to=vector target=neon-i8mm" | FileCheck %s -DDOT=aarch64.neon.usmmla
// RUN: qnn-opt %s -qnn-lower="to=vector target=neon-i8mm portable=true" | FileCheck %s --check-prefix=PORTABLE

// Each stage can be read back and taken on from there, for the target that it was packed for.
// RUN: qnn-opt %s -qnn-lower="to=fused" | qnn-opt -qnn-lower="to=linalg target=avx2" > %t.linalg
// RUN: qnn-opt %t.linalg -qnn-lower="to=vector" -emit-bytecode | qnn-opt -qnn-lower | qnn-opt -qnn-lower > %t.resumed
// RUN: qnn-opt %s -qnn-lower="target=avx2" | qnn-opt | diff - %t.resumed
// RUN: not qnn-opt %t.linalg -qnn-lower="target=neon-dot" 2>&1 | FileCheck %s --check-prefix=OTHER
// RUN: qnn-opt %s -qnn-lower -mlir-print-ir-after-all 2>&1 >/dev/null | FileCheck %s --check-prefix=EACH

//  FUSED-NOT: qnn.dequantize
//      FUSED: qnn.matmul {{.*}} zero_points
//      FUSED: qnn.requantize

// LINALG-NOT: qnn.matmul
//     LINALG: linalg.generic {{.*}}form = panels, tile = <vectors = 2, rows = 8,

//      CHECK: qnn_exec.routine @kernel_0
//      CHECK: llvm.call_intrinsic "llvm.[[DOT]]"
//  CHECK-NOT: linalg.generic
//      CHECK: qnn_exec.program @main
//      CHECK: qnn_exec.dispatch {{.*}} kind = "matmul"

// PORTABLE-NOT: "llvm.aarch64
//     PORTABLE: arith.muli {{.*}} vector<4xi32>
// PORTABLE-NOT: "llvm.aarch64

// OTHER: this module is packed for the target 'avx2', not 'neon-dot'

// EACH: IR Dump After {{.*}}qnn-fuse-quantization
// EACH: IR Dump After {{.*}}qnn-form-kernels
// EACH: IR Dump After {{.*}}convert-qnn-to-llvm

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
