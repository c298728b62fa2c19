"""Distributed PaddlePaddle training on Kubernetes. The SDK loads on first use, so importing the package is free."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api.job import TrainingJob
    from .cli.dashboard.server import Dashboard
    from .client.client import Client
    from .client.errors import PaddlecrewError

__all__ = ["Client", "Dashboard", "PaddlecrewError", "TrainingJob"]
_HOMES = {
    "Client": "client.client",
    "Dashboard": "cli.dashboard.server",
    "PaddlecrewError": "client.errors",
    "TrainingJob": "api.job",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> "list[str]":  # The agent's tests import this file under Python 3.8.
    return sorted({*globals(), *__all__})
