from typing import Any

from typing_extensions import disjoint_base

from wakeloop.core.future import NativeFuture

@disjoint_base
class ForeignFuture(NativeFuture[Any]): ...

def capsule(version: int) -> object: ...
