// RUN: qnn-opt %s -split-input-file -verify-diagnostics

func.func @keys_are_transposed(%rows: tensor<1x2x5x8xf32>) {
  // expected-error @+1 {{needs a cache of shape [1, 1, 2, 8, 16]}}
  %cache = qnn_exec.lay_out %rows {transposed} : (tensor<1x2x5x8xf32>) -> tensor<1x1x2x16x8xf32>
  return
}

// -----

func.func @overwrites_its_own_cache(%rows: tensor<1x2x1x8xf32>, %cache: tensor<1x2x6x8xf32>, %at: tensor<1xi64>) {
  // expected-error @+1 {{needs a lay_out that nothing else uses}}
  %y = qnn_exec.overwrite %rows, %cache, %at {lengths = affine_map<() -> (5, 6)>} : (tensor<1x2x1x8xf32>, tensor<1x2x6x8xf32>, tensor<1xi64>) -> tensor<1x2x6x8xf32>
  return
}

// -----

#plan = #qnn_exec.product<form = panels, tile = <vectors = 1, rows = 6, block_rows = 6>, length = affine_map<() -> (32)>, signature = "">

func.func @a_block_holds_its_scales(%x: tensor<2x32xf32>, %panels: tensor<1x1x288xi8>) {
  // expected-error @+1 {{needs a panel for every 16 columns, with 320 bytes in a block}}
  %y = qnn_exec.block_product %x, %panels {bits = 4, scale_type = f32, zero_point = 8.0 : f32, plan = #plan} : (tensor<2x32xf32>, tensor<1x1x288xi8>) -> tensor<2x16xf32>
  return
}

// -----

#plan = #qnn_exec.product<form = panels, tile = <vectors = 1, rows = 6, block_rows = 6>, length = affine_map<() -> (17)>, signature = "">
!cache = tensor<1x1x1x16x16xf32>

func.func @caches_hold_every_position(%q: tensor<1x1x1x16xf32>, %cache: !cache, %bound: tensor<1x1xi64>, %sinks: tensor<1xf32>) {
  // expected-error @+1 {{needs caches that fit its heads and the length of its plan}}
  %y = qnn_exec.attend %q, %cache, %cache, %bound, %bound, %sinks {scale = 1.0 : f32, element = f32, plan = #plan} : (tensor<1x1x1x16xf32>, !cache, !cache, tensor<1x1xi64>, tensor<1x1xi64>, tensor<1xf32>) -> tensor<1x1x1x16xf32>
  return
}
