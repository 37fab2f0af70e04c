"""Reading tensors from the files that people have, and preparing them for a fit."""

from jaxfit._tensor import Mode, Tensor
from jaxfit.data._preprocess import Preprocessed, preprocess
from jaxfit.data._read import read

__all__ = ["Mode", "Preprocessed", "Tensor", "preprocess", "read"]
