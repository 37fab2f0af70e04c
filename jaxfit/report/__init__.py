"""Figures and pages. This package computes nothing: it is handed results."""

from jaxfit.report._audit import audit_figure
from jaxfit.report._plot import plot
from jaxfit.report._report import Report

__all__ = ["Report", "audit_figure", "plot"]
