from typing import Any, TypeVar

from wakeloop.core.future import Future

_T_co = TypeVar("_T_co", covariant=True)

class Borrowed(Future[_T_co]): ...

def close_child(future: Future[Any]) -> None: ...
