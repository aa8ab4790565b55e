"""Numbers that took a while to measure, kept in the work folder like the trained stacks."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from convcp.files import write_atomically
from experiments.framework import Context

FORMAT_VERSION = 1


def remembered(context: Context, settings: object, measure: Callable[[], Any]) -> Any:
    """What `measure` returns, as JSON. The text of `settings` must hold all that decides it."""
    key = hashlib.sha256(repr((FORMAT_VERSION, settings)).encode()).hexdigest()[:10]
    file = context.work / f"{context.name}-{key}.json"
    if not file.exists():
        write_atomically(file, json.dumps(measure()).encode())
    return json.loads(file.read_bytes())
