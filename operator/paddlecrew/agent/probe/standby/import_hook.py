"""Sees an import begin and end. A finder would see only its beginning, and only if no other finder came first."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_machinery = vars(sys.modules["_frozen_importlib"])


def watch_imports(begin: Callable[[str], Callable[[bool], None] | None]) -> Callable[[], None]:
    """`begin` may return a function, which then hears whether the import has succeeded. Returns the way to stop."""
    usual = _machinery["_find_and_load"]

    def _find_and_load(name: str, import_: Any) -> Any:
        end = begin(name)
        try:
            return usual(name, import_)
        finally:
            if end:
                end(name in sys.modules)

    return _replace(_find_and_load)


def watch_from_imports(begin: Callable[[str], object]) -> Callable[[], None]:
    """`from package import module` imports nothing if the package has that attribute."""
    usual = _machinery["_handle_fromlist"]

    def _handle_fromlist(module: Any, names: Any, *args: Any, **kwargs: Any) -> Any:
        for name in names:
            begin(f"{module.__name__}.{name}")
        return usual(module, names, *args, **kwargs)

    return _replace(_handle_fromlist)


def _replace(function: Any) -> Callable[[], None]:
    name = function.__name__
    usual = _machinery[name]
    # Tracebacks and warnings pass over the frames of that file.
    function.__code__ = function.__code__.replace(co_filename=usual.__code__.co_filename)
    _machinery[name] = function
    return lambda: _machinery.update({name: usual})
