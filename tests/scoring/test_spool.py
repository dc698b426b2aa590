import tracemalloc

import numpy as np

from oodometer import Sample
from oodometer.scoring import spool


def test_memory_does_not_grow_with_the_number_of_volumes(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 2**20)
    store = spool.Spool(tmp_path)

    def volume(number):
        image, mask = np.full((1, 40, 40, 40), number, np.float32), np.ones((40, 40, 40), np.uint8)
        return Sample(image, (1.0, 2.0, 3.0), mask, id=str(number))

    tracemalloc.start()
    reads = [store.keep(volume(number)) for number in range(100)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 2**20
    for number in (99, 0, 50):
        sample = reads[number]()
        assert (sample.id, sample.spacing, sample.tissues) == (str(number), (1, 2, 3), None)
        assert (sample.image == number).all()
        assert sample.mask.all()
    store.close()
