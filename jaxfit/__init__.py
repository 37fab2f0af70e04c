"""Fit models in JAX, and learn whether the answer means anything.

Import the part that you need: `jaxfit.cp`, `jaxfit.optim`, `jaxfit.data`, `jaxfit.report` or
`jaxfit.sklearn`. Importing `jaxfit` itself loads none of them, and none changes a JAX setting.
"""

from jaxfit._errors import InputError
from jaxfit._moved import keep_former_modules

__all__ = ["InputError"]
__version__ = "0.2.0"

keep_former_modules()
