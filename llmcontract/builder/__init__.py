"""A local web page for writing contracts, served over the real compiler and engine."""
