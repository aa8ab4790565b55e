"""A network's description as JSON. Of a rule it keeps the name, and never the code."""

import hashlib
import inspect
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NoReturn

import cattrs
from cattrs.gen import make_dict_unstructure_fn, override

from convcp.errors import InputError
from convcp.models.description import Branch, Network, Rule


@dataclass(frozen=True)
class AbsentRule:
    """Stands for a user's rule in a network that was read from a file."""

    name: str

    def __call__(self, u: Any, b: Any) -> NoReturn:
        raise InputError(
            f"the network learned by the rule {self.name}, and a file holds no code; "
            "to go on learning, describe the network in Python with that rule"
        )


def _definition(part: Any) -> Any:
    """What decides a function's results, without the addresses that differ between processes."""
    if inspect.iscode(part):
        return part.co_code, part.co_names, [*map(_definition, part.co_consts)]
    if not inspect.isfunction(part):
        return part
    enclosed = (cell.cell_contents for cell in part.__closure__ or ())
    own = [_definition(each) for each in enclosed if each is not part]
    return _definition(part.__code__), part.__defaults__, part.__kwdefaults__, own


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _rule_name(rule: Rule) -> str:
    if isinstance(rule, AbsentRule):
        return rule.name
    name = getattr(rule, "__name__", type(rule).__name__)
    return f"{name} ({_digest(repr(_definition(rule)))})"


def _without_defaults(part: Any) -> Any:
    if callable(part):
        return _rule_name(part)
    if is_dataclass(part):
        values = ((field, getattr(part, field.name)) for field in fields(part))
        return {f.name: _without_defaults(value) for f, value in values if value != f.default}
    return [_without_defaults(each) for each in part] if isinstance(part, tuple) else part


def fingerprint_of(definition: Network | str) -> str:
    """Defaults are left out, so that a new option changes none."""
    is_text = isinstance(definition, str)
    return _digest(str(definition) if is_text else repr(_without_defaults(definition)))


_CONVERTER = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False)
_RULE = override(omit_if_default=True, unstruct_hook=_rule_name)
_CONVERTER.register_unstructure_hook(
    Branch, make_dict_unstructure_fn(Branch, _CONVERTER, rule=_RULE)
)
_CONVERTER.register_structure_hook_func(lambda kind: kind == Rule, lambda name, _: AbsentRule(name))
# The description checks its numbers itself, and 0 must not come back as 0.0, with another hash.
_CONVERTER.register_structure_hook(int, lambda value, _: value)
_CONVERTER.register_structure_hook(float, lambda value, _: value)


def network_as_dict(network: Network) -> dict[str, Any]:
    return _CONVERTER.unstructure(network)


def network_from_dict(stored: Any) -> Network:
    try:
        return _CONVERTER.structure(stored, Network)
    except Exception as error:  # cattrs has errors of several kinds
        raise InputError(
            f"the stored description of the network can't be read ({error}); "
            "upgrade convcp, or train the stack again"
        ) from error
