"""Seeded random programs in the qnn dialect, for comparing kernels with the reference."""
