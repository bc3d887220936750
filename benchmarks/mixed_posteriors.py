"""The posteriors of PowerLinkGLMM, against Stan, nutpie and NumPyro."""

from functools import partial

import plinkglm as plg
from benchmarks import data
from benchmarks.harness import Table
from benchmarks.samplers import COLUMNS, NOTE, race_posterior


def mixed(load, link, target=None):
    given = load()
    return race_posterior(lambda: plg.PowerLinkGLMM.from_formula(*given, link), target)


intercepts = Table(
    "Posteriors with a random intercept",
    f"{NOTE} The peers' effects are non-centred, and plinkglm's time includes drawing its own.",
    COLUMNS,
    mean_target=20,
)
intercepts.add("Madras, power logit", mixed, data.madras, "PL")
intercepts.add("Madras, power probit", mixed, data.madras, "PN")
intercepts.add("Toenail, power logit", mixed, data.toenail, "PL")
intercepts.add("250 simulated groups of 10, power logit", mixed, partial(data.grouped, 250), "PL")
intercepts.add("Cattle herds, power logit", mixed, data.herds, "PL")
districts = partial(data.contraception, "age + I(age**2) + urban + C(livch) + (1 | district)")
intercepts.add("Contraception, power logit", mixed, districts, "PL")
aggression = partial(data.from_r, "lme4", "VerbAgg", "r2 ~ Anger + Gender + btype + (1 | id)")
intercepts.add("Verbal aggression (fresh), power logit", mixed, aggression, "PL")

slopes = Table("Posteriors with a random slope", "Power logits, measured in the same way.", COLUMNS)
slopes.add("Madras, slope of month", mixed, partial(data.madras, "1 + month"), "PL", 2)
districts = partial(data.contraception, "age + urban + (1 + urban | district)")
slopes.add("Contraception, slope of urban", mixed, districts, "PL", 2)
wheeze = partial(data.from_r, "geepack", "ohio", "resp ~ age + smoke + (1 + age | id)")
slopes.add("Wheeze in Ohio, slope of age", mixed, wheeze, "PL", 2)
bacteria = partial(data.from_r, "MASS", "bacteria", "y ~ trt + week + (1 + week | ID)")
slopes.add("Bacteria, slope of week", mixed, bacteria, "PL", 2)

TABLES = [intercepts, slopes]
