"""What changes while torch records a graph: for ``jit.trace``, ``torch.export`` or ONNX.

A graph takes the torch path. It must hold for any length and batch size, so there the kernels
never branch or loop on either, nor on the samples.
"""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch

from mixmax_sb.errors import InputError

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def recording() -> bool:
    """Return whether torch is recording a graph that will run without Python."""
    return torch.jit.is_tracing() or torch.compiler.is_exporting()


def for_onnx() -> bool:
    """Return whether that graph is for ONNX, which has no complex numbers."""
    return recording() and torch.onnx.is_in_onnx_export()


@contextmanager
def fixed_sizes() -> Iterator[None]:
    """Silence the tracer about the sizes that do stay as they are: bins, channels and layers."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        yield


def uncompiled(function: F) -> F:
    """Keep ``torch.compile`` out of a function: it would take minutes over the loops' Python.

    ``torch.compiler.disable`` as a decorator would import the compiler into every program.
    """

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(function)(*args, **kwargs)
        if not recording():
            return function(*args, **kwargs)
        with fixed_sizes():
            return function(*args, **kwargs)

    return cast(F, call)


def check_real_weights(module: torch.nn.Module) -> None:
    """Refuse the stand-ins without values that ``torch.export`` puts in its own modules."""
    kinds = {type(x) for x in (*module.parameters(), *module.buffers())}
    if kinds - {torch.Tensor, torch.nn.Parameter}:
        raise InputError(
            "A graph holds the enhancer's weights as constants. Give torch.export a FrontEnd that "
            "is not trainable, or a host with one attached."
        )


def unrecorded(build: Callable[..., T], *arguments: Any) -> T:
    """Return what ``build`` makes, as constants of the graph. Traced sizes reach it as numbers."""
    numbers = [int(x) if isinstance(x, torch.Tensor) else x for x in arguments]
    with ThreadPoolExecutor(1) as pool:  # Every recorder follows only its own thread.
        return pool.submit(torch.no_grad()(build), *numbers).result()
