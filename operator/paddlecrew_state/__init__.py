"""Keeps a Paddle or PyTorch loop's state safe from faults. It needs only Python 3.8 and the framework."""

from .errors import StateError
from .state import State

__all__ = ["State", "StateError"]
