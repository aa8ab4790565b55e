"""The kernels that Chainer writes as strings, compiled as plain loops."""

import ctypes
from collections import namedtuple

import numpy as np

from cupy import emulation
from cupy._array import data_of, ndarray

_Parameter = namedtuple("_Parameter", "is_raw kind name")
_C_TYPES = {"b1": "bool", "i1": "signed char", "i4": "int", "i8": "long", "f4": "float"}
_C_TYPES |= {"f8": "double"}
_PREAMBLE = """
template <class A, class B> auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> auto max(A a, B b) { return a < b ? b : a; }
#define sqrt __builtin_sqrt
#define exp __builtin_exp
#define log __builtin_log
#define __device__
struct Indexer { long count; long size() const { return count; } };
"""


def _parse(parameters):
    words = [each.split() for each in parameters.split(",")]
    return [_Parameter(each[0] == "raw", *each[-2:]) for each in words]


class ElementwiseKernel:
    def __init__(self, in_params, out_params, operation, name="kernel", preamble=""):
        self._inputs, self._outputs = _parse(in_params), _parse(out_params)
        self._operation, self._preamble = operation, preamble

    def _types(self, given):
        types = {}
        for parameter, value in sorted(given, key=lambda pair: not isinstance(pair[1], np.ndarray)):
            kind, dtype = parameter.kind, np.asarray(value).dtype
            types.setdefault(kind, dtype if len(kind) == 1 else np.dtype(kind))
            if isinstance(value, np.ndarray) and dtype != types[kind]:
                raise TypeError(f"Type is mismatched: {parameter.name} is {dtype}")
        return {p.kind: np.dtype(p.kind) for p in self._outputs if len(p.kind) > 1} | types

    def _source(self, parameters, types):
        c_type = {kind: _C_TYPES[dtype.str[1:]] for kind, dtype in types.items()}
        lines = [_PREAMBLE, *(f"using {k} = {c};" for k, c in c_type.items() if len(k) == 1)]
        lines += [self._preamble, 'extern "C" void run(void** _data, long _count) {']
        lines.append("Indexer _ind{_count}; for (long i = 0; i < _count; ++i) { long _j = i;")
        for number, (is_raw, kind, name) in enumerate(parameters):
            pointer = f"(({c_type[kind]}*)_data[{number}])"
            lines.append(f"auto {name} = {pointer};" if is_raw else f"auto& {name} = {pointer}[i];")
        return "\n".join([*lines, "{", self._operation, ";}}}"])

    def __call__(self, *arguments):
        parameters, values = self._inputs + self._outputs, list(data_of(arguments))
        given = list(zip(parameters, values, strict=False))
        types = self._types(given)
        shape = np.broadcast_shapes(*(np.shape(value) for p, value in given if not p.is_raw))
        values += [np.empty(shape, types[p.kind]) for p in parameters[len(values) :]]

        flat = [
            np.array(value if p.is_raw else np.broadcast_to(value, shape), types[p.kind], order="C")
            for p, value in zip(parameters, values, strict=True)
        ]
        pointers = (ctypes.c_void_p * len(flat))(*(each.ctypes.data for each in flat))
        library = emulation.compiled(self._source(parameters, types), "-O1", "-w")
        library.run(pointers, ctypes.c_long(int(np.prod(shape))))

        outputs = slice(len(self._inputs), None)
        for value, result in zip(values[outputs], flat[outputs], strict=True):
            value[...] = result
        results = tuple(map(ndarray, values[outputs]))
        return results[0] if len(results) == 1 else results


class ReductionKernel:
    """Sums over all elements, with one output."""

    def __init__(self, in_params, out_params, map_expr, reduce_expr, post_map_expr, identity, name):
        if (reduce_expr, identity) != ("a + b", "0"):
            raise NotImplementedError(name)
        kind = out_params.split()[0]
        self._map = ElementwiseKernel(in_params, f"{kind} _term", f"_term = {map_expr}")
        self._in_params, self._kind = in_params, kind
        self._finish = out_params, post_map_expr

    def __call__(self, *arguments):
        raw = [(p, a) for p, a in zip(_parse(self._in_params), arguments, strict=True) if p.is_raw]
        inputs = ", ".join([f"{self._kind} a", *(f"raw {p.kind} {p.name}" for p, _ in raw)])
        total = self._map(*arguments).sum()
        return ElementwiseKernel(inputs, *self._finish)(total, *(array for _, array in raw))
