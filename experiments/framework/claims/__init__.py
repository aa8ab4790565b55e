"""The papers' claims, each with the test that it must pass. They read results, and make none."""

from collections.abc import Iterable

from experiments.framework.catalogue import Section
from experiments.framework.claims import core, poster
from experiments.framework.claims.evidence import Evidence, Verdict
from experiments.framework.results import Results

CLAIMS = {"poster_": poster.CLAIMS, "core_": core.CLAIMS}  # by the section's prefix


def verdicts(section: Section, all_results: Iterable[Results]) -> list[Verdict]:
    evidence = Evidence({results.name: results for results in all_results})
    return [claim.verdict(evidence) for claim in CLAIMS.get(section.prefix, ())]
