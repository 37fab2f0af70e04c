"""What `data`, `report` and `cli` may use of `cp`, beside its public names. This is not public."""

from jaxfit.cp._analysis._amounts import check_additive, is_additive
from jaxfit.cp._analysis._calibrate import Concentrations, Line
from jaxfit.cp._analysis._check._check import follow, lined_up_with, unmodelled_notes
from jaxfit.cp._analysis._check._words import account
from jaxfit.cp._analysis._compare import check_labels
from jaxfit.cp._analysis._fitted import check_result
from jaxfit.cp._analysis._known import lined_up
from jaxfit.cp._analysis._limit_parts import LimitParts, limit_parts, vector_names
from jaxfit.cp._analysis._resampling._draws import Spread
from jaxfit.cp._analysis._resampling._resample import check_resampling
from jaxfit.cp._analysis._resampling._resampling import BlockSpread
from jaxfit.cp._analysis._score import check_preprocessing
from jaxfit.cp._analysis._score_limits import has_enough
from jaxfit.cp._analysis._tabular import as_array, cell, metadata_cell, plain_metadata, term_names
from jaxfit.cp._divergence._finding import Block, Growth
from jaxfit.cp._families._table import family_for, family_of
from jaxfit.cp._families.coupled._result import ViewRecord
from jaxfit.cp._pipeline import fit_model
from jaxfit.cp._present._caution_words import caution_notes, known_cautions
from jaxfit.cp._present._cautions import Grounds
from jaxfit.cp._present._listed import listed
from jaxfit.cp._present._ridge_path import RidgePath, RidgeStep
from jaxfit.cp._present._spectra import spectral_notices
from jaxfit.cp._present._summary import summary
from jaxfit.cp._present._terms import refuse_parafac2
from jaxfit.cp._search._options import UNSAVED_LOSS, Options
from jaxfit.cp._smooth._positions import as_dates, is_dated
from jaxfit.cp._smooth._splines import Splines

__all__ = [
    "Splines",
    "as_dates",
    "is_dated",
    "Block",
    "BlockSpread",
    "Concentrations",
    "Grounds",
    "Growth",
    "LimitParts",
    "Line",
    "Options",
    "RidgePath",
    "RidgeStep",
    "Spread",
    "UNSAVED_LOSS",
    "ViewRecord",
    "account",
    "as_array",
    "caution_notes",
    "cell",
    "check_additive",
    "check_labels",
    "check_preprocessing",
    "check_resampling",
    "check_result",
    "family_for",
    "family_of",
    "fit_model",
    "follow",
    "has_enough",
    "is_additive",
    "known_cautions",
    "limit_parts",
    "lined_up",
    "lined_up_with",
    "listed",
    "metadata_cell",
    "plain_metadata",
    "refuse_parafac2",
    "spectral_notices",
    "summary",
    "term_names",
    "unmodelled_notes",
    "vector_names",
]
