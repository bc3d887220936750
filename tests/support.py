"""Data for the tests."""

import os
from pathlib import Path

import pandas as pd
import pytest

DATA = Path(__file__).parent / "data"


def shipped(name):
    """Read a data set that is kept with the tests."""
    return pd.read_csv(DATA / f"{name}.csv")


def external(name):
    """Read a data set from the folder that PLINKGLM_DATA names, or skip the test."""
    folder = os.environ.get("PLINKGLM_DATA")
    if not folder:
        pytest.skip("PLINKGLM_DATA is not set")
    return pd.read_csv(Path(folder) / f"{name}.csv")
