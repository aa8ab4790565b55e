"""Devices, of which one is current."""

import types

from cupy import emulation

_current = [0]
cublas = Event = Stream = None  # Chainer imports these names


def _properties(device):
    if not 0 <= device < emulation.DEVICES:
        raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
    return {"name": b"Emulated GPU", "major": 6, "minor": 0}


runtime = types.SimpleNamespace(
    getDeviceProperties=_properties, getDeviceCount=lambda: emulation.DEVICES
)


class Device:
    def __init__(self, device=None):
        self.id = _current[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __enter__(self):
        _properties(self.id)
        _current.append(self.id)
        return self

    def __exit__(self, *exception):
        _current.pop()

    def use(self):
        _properties(self.id)
        _current[-1] = self.id

    def synchronize(self):
        emulation.wait("synchronize")

    @property
    def mem_info(self):
        return emulation.free_memory, 16 * 10**9
