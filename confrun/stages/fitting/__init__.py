"""The work behind `fit`, `permute` and `predict`."""
