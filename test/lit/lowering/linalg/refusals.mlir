// RUN: qnn-opt %s -split-input-file -convert-qnn-to-linalg -verify-diagnostics

func.func @named_op(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // expected-error @+1 {{cannot be lowered from here; use qnn ops and linalg.generic}}
  %y = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>) outs(%a : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

func.func @unpacked(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  // expected-error @+1 {{needs qnn-broadcast-parameters and qnn-pack-products to run first}}
  %y = qnn.matmul %a, %a : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// -----

// expected-error @+1 {{has the type 'tensor<?xf32>', which}}
func.func @unnamed_size(%a: tensor<?xf32>) -> tensor<?xf32> {
  return %a : tensor<?xf32>
}
