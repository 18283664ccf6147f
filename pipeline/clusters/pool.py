"""What those who have tasks see of a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from loopcost.errors import LoopcostError

T = TypeVar("T")


class WorkerDied(LoopcostError):
    """A task's worker died each time that it was tried."""


@dataclass(frozen=True)
class Task(Generic[T]):
    result: Callable[[], T]


class Pool(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can run at once in other processes. It may change as workers come."""

    def submit(self, function: Callable[..., T], *arguments: Any) -> Task[T]:
        """Errors are raised by the task's `result`."""


class ThisProcess:
    slots = 0

    def submit(self, function: Callable[..., T], *arguments: Any) -> Task[T]:
        return Task(partial(function, *arguments))
