"""Modules that have moved since a release. A pickle names the module of each of its classes."""

import importlib
import sys
from types import ModuleType
from typing import Any

# Each former module, and the present ones that have its classes.
_MOVED = {
    "jaxfit._tensor": ("jaxfit._labelled._tensor",),
    "jaxfit._sparse": ("jaxfit._labelled._sparse",),
    "jaxfit._slices": ("jaxfit._labelled._slices",),
    "jaxfit.cp._present._parafac2": ("jaxfit.cp",),
    "jaxfit.cp._result": ("jaxfit.cp", "jaxfit.cp._search._options"),
    "jaxfit.cp._analysis._terms": ("jaxfit.cp",),
    "jaxfit.cp._als": ("jaxfit.cp",),
    "jaxfit.cp._closed_forms": ("jaxfit.cp",),
    "jaxfit.cp._constraints": ("jaxfit.cp",),
    "jaxfit.cp._driver": ("jaxfit.cp",),
    "jaxfit.cp._model": ("jaxfit.cp",),
    "jaxfit.cp._newton": ("jaxfit.cp",),
    "jaxfit.cp._optax": ("jaxfit.cp",),
    "jaxfit.cp._stops": ("jaxfit.cp",),
}


class _Former(ModuleType):
    """Imports nothing until a class is asked for, so that `import jaxfit` stays quick."""

    def __getattr__(self, name: str) -> Any:
        # Tools that look through `sys.modules` ask for names such as `__file__`.
        if not name.startswith("__"):
            for module in map(importlib.import_module, _MOVED[self.__name__]):
                if hasattr(module, name):
                    return getattr(module, name)
        raise AttributeError(name)


def keep_former_modules() -> None:
    for name in _MOVED:
        sys.modules.setdefault(name, _Former(name))
