"""Figures and pages. This package computes nothing: it is handed results."""

from jaxfit.report._report import Report

__all__ = ["Report"]
