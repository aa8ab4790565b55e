"""The kernels' source text, and the constants that their launches share with it."""

from importlib.resources import files

UNITS = ("maps", "compete", "screen", "update", "activation", "linear", "local", "draws")
OPTIONS = ("--std=c++17",)

WARP = 32
TILE = 32
TEAM = 8
GROUP = 16
SLICES = 64
PACKET = 8


def source(unit: str) -> str:
    """The header is pasted in, not included, so that CuPy's cache sees a change in it."""
    folder = files("convcp.kernels.cuda")
    return "".join(
        f'#line 1 "{name}"\n{folder.joinpath(name).read_text(encoding="utf-8")}'
        for name in ("common.cuh", f"{unit}.cu")
    )
