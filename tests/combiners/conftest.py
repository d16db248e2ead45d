"""How these tests bound a random quantity.

Where there is a formula for its standard error, the bound is four of them. Otherwise a comment
"m ± s" gives its mean and standard deviation over 12 seeds, and the bound is at least 4.6 s from m.
That is the Student t prediction limit for a false failure of 1 in 2,000. A skewed one gets more.
"""

import numpy as np
import pytest
from seeds import seed


@pytest.fixture(autouse=True)
def seed_the_global_generator():
    """An estimator with ``random_state=None`` draws its folds from it."""
    np.random.seed(seed())  # noqa: NPY002
