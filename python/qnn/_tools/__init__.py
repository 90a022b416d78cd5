"""What works on top of compiled models: verifying, profiling, tuning, explaining, quantizing."""
