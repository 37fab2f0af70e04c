"""CP (PARAFAC) decompositions, with a verdict on whether a best fit exists."""

from jaxfit.cp._analysis._amounts import Amounts, amounts
from jaxfit.cp._analysis._calibrate import Calibration, calibrate
from jaxfit.cp._analysis._check._check import check
from jaxfit.cp._analysis._check._findings import Check
from jaxfit.cp._analysis._choose_rank import RankChoice, choose_rank
from jaxfit.cp._analysis._compare import Similarity, compare
from jaxfit.cp._analysis._convert import to_frame, to_pyttb, to_tensorly, to_xarray
from jaxfit.cp._analysis._diagnose import Diagnosis, diagnose
from jaxfit.cp._analysis._differentiable import differentiable
from jaxfit.cp._analysis._fill import fill
from jaxfit.cp._analysis._remedies import Remedies, remedies
from jaxfit.cp._analysis._resampling._resample import resample
from jaxfit.cp._analysis._resampling._resampling import Resampling
from jaxfit.cp._analysis._residuals import residuals
from jaxfit.cp._analysis._score import Scores, score
from jaxfit.cp._analysis._score_limits import ScoreLimits, score_limits
from jaxfit.cp._analysis._size_curve import SizeCurve, size_curve
from jaxfit.cp._analysis._uncertainty import StandardErrors, standard_errors
from jaxfit.cp._coupled import coupled
from jaxfit.cp._divergence._finding import Limit, Verdict
from jaxfit.cp._exact._closed_forms import ClosedForm, closed_form, hyperdeterminant
from jaxfit.cp._families.coupled._result import CoupledResult
from jaxfit.cp._families.dense._objective import objective
from jaxfit.cp._families.dense._solve import solve
from jaxfit.cp._families.parafac2._result import Parafac2Result
from jaxfit.cp._fit import fit
from jaxfit.cp._parafac2 import parafac2
from jaxfit.cp._present._result import Result
from jaxfit.cp._present._terms import Terms, as_terms
from jaxfit.cp._problem._constraints import Constraints
from jaxfit.cp._problem._model import Model
from jaxfit.cp._problem._problem import Problem
from jaxfit.cp._solvers._als import ALS
from jaxfit.cp._solvers._driver import Solution, Solver, State, Status
from jaxfit.cp._solvers._newton._newton import Newton
from jaxfit.cp._solvers._optax import Optax
from jaxfit.cp._solvers._stops import ErrorStop, Settled, SizeStop

__all__ = [
    "ALS",
    "Amounts",
    "Calibration",
    "Check",
    "ClosedForm",
    "Constraints",
    "CoupledResult",
    "Diagnosis",
    "ErrorStop",
    "Limit",
    "Model",
    "Newton",
    "Optax",
    "Parafac2Result",
    "Problem",
    "RankChoice",
    "Remedies",
    "Resampling",
    "Result",
    "ScoreLimits",
    "Scores",
    "Settled",
    "Similarity",
    "SizeCurve",
    "SizeStop",
    "Solution",
    "Solver",
    "StandardErrors",
    "State",
    "Status",
    "Terms",
    "Verdict",
    "amounts",
    "as_terms",
    "calibrate",
    "check",
    "choose_rank",
    "closed_form",
    "compare",
    "coupled",
    "diagnose",
    "differentiable",
    "fill",
    "fit",
    "hyperdeterminant",
    "objective",
    "parafac2",
    "remedies",
    "resample",
    "residuals",
    "score",
    "score_limits",
    "size_curve",
    "solve",
    "standard_errors",
    "to_frame",
    "to_pyttb",
    "to_tensorly",
    "to_xarray",
]
