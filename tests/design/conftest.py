import numpy as np
import pandas as pd
import pytest

from plinkglm.design import read_formula


@pytest.fixture(scope="session")
def read():
    def read(formula, data, **options):
        return read_formula(formula, data, **{"binary": True, "namespace": {}, **options})

    return read


@pytest.fixture
def small():
    return pd.DataFrame(
        {"x": np.arange(1.0, 9), "y": [0, 0, 1, 0, 0, 1, 1, 1], "g": list("aabbccdd")}
    )


@pytest.fixture(scope="session")
def mixed():
    rng, n = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "y": rng.integers(0, 2, n),
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 2, n),
            "g": rng.choice(list("abc"), n),
            "k": rng.integers(1, 4, n),
            "b": rng.random(n) < 0.5,
            "o": pd.Categorical(rng.choice(["lo", "hi"], n), ["lo", "hi"], ordered=True),
            "dosé mg": rng.random(n),
        }
    )
