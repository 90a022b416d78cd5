"""The readers of model formats, and the graph builder that they share."""
