"""Small public data sets, one for each model. Every call returns a new DataFrame."""

from importlib import resources

import pandas as pd

__all__ = ["load_beetles", "load_cpus", "load_toenail"]


def load_beetles() -> pd.DataFrame:
    """Load the deaths of 481 flour beetles exposed to carbon disulphide at eight doses.

    The data are from Bliss (1935), as given by Collett (2002).

    Returns
    -------
    DataFrame
        One row per dose: ``logdose`` (base 10), and the counts ``killed`` and ``survived``.

    Examples
    --------
    >>> print(load_beetles()["killed"].sum())
    291
    """
    return _read("beetles")


def load_toenail() -> pd.DataFrame:
    """Load 1,908 visits by 294 patients in a trial of two treatments for toenail infection.

    The data are from De Backer et al. (1998), by way of the R package HSAUR3.

    Returns
    -------
    DataFrame
        One row per visit: ``patient``, ``treatment``, ``time`` in months, and ``severe``, which
        is 1 for a moderate or severe infection.

    Examples
    --------
    >>> load_toenail()["patient"].nunique()
    294
    """
    return _read("toenail")


def load_cpus() -> pd.DataFrame:
    """Load the relative performance of 209 computer processors.

    The data are from Ein-Dor and Feldmesser (1987), by way of the R package MASS.

    Returns
    -------
    DataFrame
        One row per processor: ``name``, cycle time ``syct`` (ns), least and most memory ``mmin``
        and ``mmax`` (kB), cache ``cach`` (kB), fewest and most channels ``chmin`` and ``chmax``,
        and the published performance ``perf``.

    Examples
    --------
    >>> load_cpus().shape
    (209, 8)
    """
    return _read("cpus")


def _read(name: str) -> pd.DataFrame:
    with (resources.files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
