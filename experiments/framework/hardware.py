"""The line about the machine that is stored with each measurement."""

import platform
import re
from pathlib import Path

import joblib


def describe_cpu() -> str:
    # On Linux, platform.processor() gives the architecture at best.
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    name = model[1].strip() if model else platform.processor() or platform.machine()
    cores = joblib.cpu_count()  # Heeds affinity and container limits.
    return f"{cores} core{'s' * (cores > 1)} of {name}, {platform.system()}"
