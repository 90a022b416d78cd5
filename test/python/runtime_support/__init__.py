"""Models, programs and C drivers for the tests of the run-time and of deployment."""
