from typing import Any

from typing_extensions import disjoint_base

from wakeloop.core.future import BuiltinFuture

@disjoint_base
class ForeignFuture(BuiltinFuture[Any]): ...

def capsule(version: int) -> object: ...
