"""How far alpha can skew each link, and how heavy it can make the tails.

Tables 8 and 9 and Figure 6 of de la Cruz Huayanay (2023).
"""

import numpy as np
import pandas as pd
from _example import Example

import plinkglm as plg

example = Example(__doc__)
LINKS = ["PL", "PN", "PC", "PLA", "PRG", "PG"]
alphas = np.union1d(np.geomspace(0.001, 9999, 200 if example.quick else 20_000), [1.0])

skewness, kurtosis = pd.DataFrame(index=alphas), pd.DataFrame(index=alphas)
for code in LINKS + [f"R{code}" for code in LINKS]:
    family = plg.links.get_link(code).family
    skewness[code], kurtosis[code] = plg.distributions.octile_measures(family, alphas)


def ranges(measure):
    parts = {"all": measure, "alpha <= 1": measure.loc[:1.0], "alpha >= 1": measure.loc[1.0:]}
    table = pd.concat({name: part.agg(["min", "max"]) for name, part in parts.items()}).T
    return table.map(lambda value: f"{value:z.4f}" if value < 1e6 else f"{value:.2e}")


example.show("Table 8. Octile skewness", ranges(skewness))
example.show("Table 9. Octile kurtosis, which reversal keeps", ranges(kurtosis[LINKS]))

with example.figure("octiles", columns=2) as (left, right):
    plg.plots.skewness(LINKS, np.geomspace(0.01, 100, 200), ax=left)
    plg.plots.kurtosis(LINKS, np.geomspace(0.3, 100, 200), ax=right)
    right.get_legend().remove()

example.finish(f"12 links at {len(alphas):,} values of alpha from 0.001 to 9999")
