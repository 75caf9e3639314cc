import numpy as np

from fedmdmn.core.site import Source


def test_a_lone_unit_is_judged_among_the_patients_that_batches_are_drawn_from():
    rows = np.arange(20)
    site = Source("a", None, None, None, rows, least=5, y=rows % 2, validation=rows[:5])
    assert site.headcount == 20
    assert site.enough(300) == 4.5 * 300 / 15
