"""CP (PARAFAC) decompositions, with a verdict on whether a best fit exists."""

from jaxfit.cp._als import ALS
from jaxfit.cp._analysis._diagnose import Diagnosis, diagnose
from jaxfit.cp._analysis._remedies import Remedies, remedies
from jaxfit.cp._analysis._size_curve import SizeCurve, size_curve
from jaxfit.cp._closed_forms import ClosedForm, closed_form, hyperdeterminant
from jaxfit.cp._constraints import Constraints
from jaxfit.cp._driver import Solution, Status
from jaxfit.cp._fit import fit
from jaxfit.cp._model import Model
from jaxfit.cp._newton import Newton
from jaxfit.cp._objective import objective
from jaxfit.cp._optax import Optax
from jaxfit.cp._result import Limit, Result, Verdict
from jaxfit.cp._solve import solve
from jaxfit.cp._stops import ErrorStop, Settled, SizeStop

__all__ = [
    "ALS",
    "ClosedForm",
    "Constraints",
    "Diagnosis",
    "ErrorStop",
    "Limit",
    "Model",
    "Newton",
    "Optax",
    "Remedies",
    "Result",
    "Settled",
    "SizeCurve",
    "SizeStop",
    "Solution",
    "Status",
    "Verdict",
    "closed_form",
    "diagnose",
    "fit",
    "hyperdeterminant",
    "objective",
    "remedies",
    "size_curve",
    "solve",
]
