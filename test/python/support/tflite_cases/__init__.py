"""Small TFLite models, built in memory, and the reference kernels that judge them."""
