"""The papers' claims, each with the test that it must pass. They read results, and make none."""

from experiments.claims import core, poster

# By the prefix of the paper's experiments.
CLAIMS = {"poster_": poster.CLAIMS, "core_": core.CLAIMS}
