"""Which value each tensor has on the tape. Tensors that share a storage in torch see each other's changes here too."""

from typing import Any

import torch

from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Builder
from rlathlon.tape.lowering.values import Buffer, Value


def storage_key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def whole_storage(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


class Storages:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._contents: dict[int, Value] = {}  # read in row-major order, each gives its storage's numbers
        self._alive: list[Any] = []  # so that no key is used twice

    def is_outside(self, tensor: torch.Tensor) -> bool:
        """Whether it was there before the trace, as weights are. The program works in its memory."""
        return self._whole(tensor).buffer.owner is not None

    def has_met(self, tensor: torch.Tensor) -> bool:
        return tensor.layout == torch.strided and storage_key(tensor) in self._contents

    def place(self, tensor: torch.Tensor) -> Value:
        """Its numbers as they lie, which outside may be in any type."""
        geometry = int(tensor.storage_offset()), tuple(tensor.shape), tuple(tensor.stride())
        whole = self._whole(tensor)
        if not tensor.numel():
            return self._builder.constant(0).expand(tensor.shape)
        found = whole.seen_as(*geometry) or self._builder.copied(whole, range(len(whole.shape))).seen_as(*geometry)
        assert found is not None
        return found

    def read(self, tensor: torch.Tensor) -> Value:
        value = self.place(tensor)
        return value if value.buffer.dtype == "float64" else self._builder.as_type(value, "float32")

    def create(self, tensor: torch.Tensor, value: Value) -> None:
        self._alive.append(storage := tensor.untyped_storage())
        zeros = self._builder.constant(0, value.buffer.dtype).expand([storage.nbytes() // tensor.element_size()])
        self._contents[storage_key(tensor)] = zeros
        self.write(tensor, value)

    def adopt(self, tensor: torch.Tensor, value: Value) -> None:
        """A tensor whose numbers someone puts into `value` before each run."""
        self.create(tensor, self._builder.lasting(value))

    def write(self, tensor: torch.Tensor, value: Value) -> None:
        builder, whole, key = self._builder, self._whole(tensor), storage_key(tensor)
        if not tensor.numel():
            return
        value = _in_shape(value, tuple(tensor.shape))
        if whole.buffer.owner is not None:
            builder.store(self.place(tensor), value)
        elif tensor.numel() == whole.size:
            axes = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride()[axis])
            self._contents[key] = builder.lasting(value).permute(axes)
        else:
            self._contents[key] = builder.store(
                builder.new(whole.shape, range(len(whole.shape)), whole.buffer.dtype), whole
            )
            builder.store(self.place(tensor), value)

    def _whole(self, tensor: torch.Tensor) -> Value:
        if tensor.device.type != "cpu" or tensor.layout != torch.strided:
            raise UnsupportedError(f"uses a tensor that is {tensor.layout} on {tensor.device}")
        if (key := storage_key(tensor)) not in self._contents:
            storage, dtype = tensor.untyped_storage(), str(tensor.dtype).removeprefix("torch.").replace("bool", "uint8")
            size = storage.nbytes() // tensor.element_size()
            self._contents[key] = Value.dense(Buffer(size, dtype, None, storage, storage.data_ptr()), [size])
        return self._contents[key]


def _in_shape(value: Value, shape: tuple[int, ...]) -> Value:
    """The two differ at most in axes of length 1."""
    assert [length for length in value.shape if length != 1] == [length for length in shape if length != 1]
    strides = iter(stride for length, stride in zip(value.shape, value.strides, strict=True) if length != 1)
    return value._replace(shape=shape, strides=tuple(0 if length == 1 else next(strides) for length in shape))
