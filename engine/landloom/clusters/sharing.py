"""Values that every task needs, such as a model's weights, sent to each worker once."""

import io
import pickle
import uuid
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import cloudpickle

Value = TypeVar("Value")


class Shared(Generic[Value]):
    """A handle to put in tasks in place of a large value, which must not change afterwards.

    `running.run` sends the value to each worker once, and only the handle with each task. Pickled in any other way
    the handle takes its value along, so it works in any dask graph, and needs no Client when it is made.
    """

    def __init__(self, value: Value) -> None:
        self._value = value
        self.token = uuid.uuid4().hex

    def get(self) -> Value:
        return self._value

    def __dask_tokenize__(self) -> str:
        return self.token


def pack(thing: Any, shared: dict[str, Shared[Any]]) -> bytes:
    """`thing` pickled without the values of its handles, which are added to `shared`."""
    buffer = io.BytesIO()
    _Packer(buffer, shared).dump(thing)
    return buffer.getvalue()


def unpack(packed: bytes, shared: Mapping[str, Shared[Any]]) -> Any:
    """The reverse of `pack`, given the handles that it left out."""
    return _Unpacker(io.BytesIO(packed), shared).load()


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: dict[str, Shared[Any]]) -> None:
        super().__init__(file)
        self.shared = shared

    def persistent_id(self, thing: Any) -> str | None:
        if not isinstance(thing, Shared):
            return None
        self.shared[thing.token] = thing
        return thing.token


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: Mapping[str, Shared[Any]]) -> None:
        super().__init__(file)
        self.shared = shared

    def persistent_load(self, token: str) -> Shared[Any]:
        return self.shared[token]
