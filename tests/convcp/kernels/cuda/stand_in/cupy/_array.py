"""A device array. It is no NumPy array, and never turns into one by itself."""

import types

import numpy as np

from cupy import emulation
from cupy.cuda import Device


def data_of(value):
    """What an operation on the current device may read of an argument."""
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, list | tuple):
        return type(value)(map(data_of, value))
    if not isinstance(value, ndarray):
        return value
    if value.device != Device():
        raise ValueError(f"the array is on device {value.device.id}, not on the current one")
    return value._data


def _on_device(result):
    if isinstance(result, list | tuple):
        return type(result)(map(_on_device, result))
    return ndarray(result) if isinstance(result, np.ndarray | np.generic) else result


def _has_array(value):
    is_sequence = isinstance(value, list | tuple)
    return any(map(_has_array, value)) if is_sequence else isinstance(value, ndarray)


def lift(function, needs_array=False):
    def lifted(*arguments, **options):
        plain = data_of(arguments), {name: data_of(value) for name, value in options.items()}
        if needs_array and not _has_array(arguments):
            raise TypeError(f"{function.__name__} needs a device array")
        compute = np.errstate(all="ignore")(lambda: function(*plain[0], **plain[1]))
        result = _on_device(compute())
        if emulation.captured is not None:
            emulation.captured.append(lambda: np.copyto(result._data, compute()))
            result._data.ravel("K").view(np.uint8)[:] = 0xFF
        return result

    return lifted


class ndarray:
    __hash__ = None

    def __init__(self, data, device=None):
        self._data, self.device = np.asarray(data), device or Device()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return lift(getattr(ufunc, method))(*inputs, **options)

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def _index(self, index):
        """The index, and whether it makes a view, which is the one thing any device may do."""
        parts = index if isinstance(index, tuple) else (index,)
        if not any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            return (parts if any(part is ... for part in parts) else (*parts, ...)), True
        parts = data_of(parts)
        if any(getattr(part, "dtype", None) == np.bool_ for part in parts):
            emulation.wait("a boolean index")
        return parts, False

    def __getitem__(self, index):
        index, is_view = self._index(index)
        return ndarray((self._data if is_view else data_of(self))[index], self.device)

    def __setitem__(self, index, value):
        data_of(self)[self._index(index)[0]] = data_of(value)

    @property
    def T(self):
        return self.transpose()

    def transpose(self, *axes):
        return ndarray(self._data.transpose(*axes), self.device)

    def reshape(self, *shape):
        return ndarray(self._data.reshape(*shape), self.device)

    @property
    def data(self):
        return types.SimpleNamespace(ptr=data_of(self).ctypes.data)

    def dot(self, other, out=None):
        """Halves are summed in single precision, as by cuBLAS."""
        if emulation.captured is not None:
            raise NotImplementedError("calling cuBLAS API during stream capture")
        a, b = data_of(self), data_of(other)
        kind, wide = np.result_type(a, b), np.result_type(a, b, np.float32)
        product = ndarray(np.dot(a.astype(wide), b.astype(wide)).astype(kind))
        if out is not None:
            out.set(product._data)
        return product if out is None else out

    def reduced_view(self):
        return self

    def get(self, stream=None):
        emulation.wait("a copy to the host")
        return self._data.copy()

    def set(self, array):
        if not isinstance(array, np.ndarray) or array.dtype != self.dtype:
            raise TypeError("only a NumPy array of the same type can be set")
        if array.shape != self.shape or not self.flags.forc:
            raise ValueError("only a contiguous array of the same shape can be set")
        self._data[...] = array


def _in_place(name):
    def method(self, other):
        getattr(data_of(self), name)(data_of(other))
        return self

    return method


def _waiting(name):
    return lambda self: getattr(self.get(), name)()


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "pow", "and", "or")
_OPERATORS = ("lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert", "matmul", *_ARITHMETIC)
_METHODS = """
    all any argmax argsort astype clip copy cumsum fill max mean min ravel squeeze sum swapaxes
    take var
"""
for _name in ("dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self._data, name)))
for _name in [*_METHODS.split(), *(f"__{name}__" for name in _OPERATORS)]:
    setattr(ndarray, _name, lift(getattr(np.ndarray, _name)))
for _name in _ARITHMETIC:
    setattr(ndarray, f"__r{_name}__", lift(getattr(np.ndarray, f"__r{_name}__")))
    setattr(ndarray, f"__i{_name}__", _in_place(f"__i{_name}__"))
for _name in ("__bool__", "__float__", "__int__", "item", "tolist"):
    setattr(ndarray, _name, _waiting(_name))
