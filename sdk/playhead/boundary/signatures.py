"""Reads and wraps functions without evaluating their annotations.

From Python 3.14 an annotation is evaluated when it is first asked for. Until then it may name a
class that is yet to be defined, or one that is imported only for a type checker.
"""

from __future__ import annotations

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar

W = TypeVar("W", bound=Callable[..., Any])

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    def signature_of(function: Callable[..., Any]) -> inspect.Signature:
        """Return a signature with parameter names, kinds and defaults, but maybe no annotations."""
        return annotated_signature(_unannotated(function))

    def annotated_signature(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=Format.FORWARDREF)

    def _unannotated(function: Any) -> Any:
        if type(function) is MethodType:
            return MethodType(_unannotated(function.__func__), function.__self__)
        if type(function) is not FunctionType or "__signature__" in vars(function):
            return function
        if "__wrapped__" in vars(function):
            return _unannotated(vars(function)["__wrapped__"])
        bare = FunctionType(function.__code__, {}, closure=function.__closure__)
        bare.__defaults__, bare.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        return bare

    def type_hints(function: Callable[..., Any]) -> dict[str, Any]:
        return typing.get_type_hints(function, format=Format.FORWARDREF)

    def wraps(function: Callable[..., Any]) -> Callable[[W], W]:
        """Like `functools.wraps`, but also keep annotations that were assigned at run time."""

        def update(wrapper: W) -> W:
            functools.update_wrapper(wrapper, function)
            wrapper.__annotate__ = lambda form: get_annotations(function, format=form)
            return wrapper

        return update

else:
    signature_of = annotated_signature = inspect.signature
    type_hints = typing.get_type_hints
    wraps = functools.wraps
