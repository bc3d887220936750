import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def data():
    """A power logit in x, z and the factor f. The other columns are noise."""
    rng, n = np.random.default_rng(3), 600
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "w"])
    frame["f"], frame["h"] = rng.choice(list("abc"), n), rng.choice(list("uv"), n)
    frame["g"] = np.repeat(np.arange(60), 10)
    eta = 1.2 * frame.x - 0.6 * frame.z + 0.9 * (frame.f == "b")
    frame["y"] = rng.binomial(1, expit(eta) ** 2.5)
    frame["grouped"] = rng.binomial(1, expit(frame.x + rng.normal(-1, 1.5, 60)[frame.g]))
    frame["size"] = 1 + frame.x + rng.normal(size=n) * np.exp(0.5 * frame.z)
    return frame
