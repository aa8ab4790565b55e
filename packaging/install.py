"""Install into this interpreter's environment: python packaging/install.py -r requirements.txt

The arguments are those of `uv pip install`, which is several times as fast as pip. It doesn't read
pip's configuration, so what that says about where packages come from is passed on.
"""

import ast
import compileall
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

UV = "uv~=0.14.0"
OWN_PACKAGES = ("convcp", "corerbf", "experiments")
SECTIONS = ("global", "install", ":env:")  # of pip's configuration; a later one prevails
VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "constraint": "UV_CONSTRAINT",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


def uv_settings(listing: str) -> tuple[dict[str, str], list[str]]:
    """The variables and the flags that say what `pip config list` does."""
    listed = dict(line.split("=", 1) for line in listing.splitlines())
    options = {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in SECTIONS
        for key, value in listed.items()
        if key.startswith(f"{section}.")
    }
    if links := options.get("find-links"):
        options["find-links"] = ",".join(links.split())
    variables = {
        name: " ".join(options[key].split()) for key, name in VARIABLES.items() if key in options
    }
    is_offline = options.get("no-index", "").lower() in ("1", "true", "yes", "on")
    # Like pip, it is to choose among the versions of all indexes, and trust what the system does.
    flags = ["--index-strategy", "unsafe-best-match", "--system-certs"]
    return variables, flags + ["--no-index"] * is_offline


def main() -> int:
    pip = [sys.executable, "-m", "pip"]
    if status := subprocess.call([*pip, "install", "--quiet", UV]):
        return status
    variables, flags = uv_settings(subprocess.check_output([*pip, "config", "list"], text=True))
    uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--python", sys.executable]
    if status := subprocess.call([*uv, *flags, *sys.argv[1:]], env=variables | dict(os.environ)):
        return status

    # Else each start is slow wherever Python may not write. The libraries' tests are half of it.
    libraries = Path(sysconfig.get_path("purelib"))
    tests = re.compile(re.escape(str(libraries)) + r".*[/\\]tests[/\\]")
    for folder in (libraries, *(Path(__file__).parents[1] / name for name in OWN_PACKAGES)):
        compileall.compile_dir(folder, rx=tests, quiet=2, workers=0)
    return 0


if __name__ == "__main__":
    sys.exit(main())
