"""Subjects by visits by features, with each subject's visits projected on the splines.

Under least squares that is exact, and a fit's time no longer depends on the grid or the visits.
"""
