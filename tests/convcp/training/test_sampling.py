import numpy as np
import pytest

from convcp.training.sampling import Stream, batch_indices


@pytest.mark.parametrize("batch", [1, 7, 30, 75])
def test_each_pass_is_a_new_shuffle_without_repeats(batch):
    batches = [batch_indices(30, batch, 0, Stream.PRETRAINING, i) for i in range(30)]
    assert {len(indices) for indices in batches} == {batch}
    passes = np.concatenate(batches).reshape(batch, 30)
    assert (np.sort(passes) == np.arange(30)).all()
    assert len(np.unique(passes, axis=0)) == batch
