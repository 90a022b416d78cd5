"""`qnn.LanguageModel`: a stream, its mask and positions, sampling, and text."""
