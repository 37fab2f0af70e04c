"""A CP model as a step in a scikit-learn pipeline. It needs the `sklearn` extra."""

from jaxfit._errors import import_extra

import_extra("sklearn", "sklearn", "jaxfit.sklearn")

from jaxfit.sklearn._transformer import CP  # noqa: E402

__all__ = ["CP"]
