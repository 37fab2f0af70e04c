"""Reading tensors from the files that people have, and preparing them for a fit."""

from jaxfit._labelled._sparse import SparseTensor
from jaxfit._labelled._tensor import Mode, Tensor
from jaxfit.data._export import export
from jaxfit.data._known import read_known
from jaxfit.data._models._read import read_model
from jaxfit.data._preprocess import preprocess
from jaxfit.data._preprocessed import Preprocessed
from jaxfit.data._read import read
from jaxfit.data._saved import load, save
from jaxfit.data._views import couple

__all__ = [
    "Mode",
    "Preprocessed",
    "SparseTensor",
    "Tensor",
    "couple",
    "export",
    "load",
    "preprocess",
    "read",
    "read_known",
    "read_model",
    "save",
]
