"""The posteriors of PowerLinkGLM and DoubleGLM, against Stan, nutpie and NumPyro."""

from functools import partial

import plinkglm as plg
from benchmarks import data
from benchmarks.harness import Table
from benchmarks.samplers import COLUMNS, NOTE, race_posterior


def binary(load, link, target=None):
    given = load()
    return race_posterior(lambda: plg.PowerLinkGLM.from_formula(*given, link), target)


def gamma(load, dispersion):
    given = load()
    return race_posterior(lambda: plg.DoubleGLM.from_formula(*given, dispersion, family="gamma"))


glm = Table("Posteriors of PowerLinkGLM", NOTE, COLUMNS, mean_target=50)
glm.add("Beetles, 8 rows of counts x 2, power logit", binary, data.beetles, "PL")
glm.add("Election, 944 x 8, power logit", binary, data.election, "PL")
glm.add("Contraception, 1,934 x 7, power logit", binary, data.contraception, "PL")
glm.add("Wine, 4,898 x 10, power probit", binary, data.wine, "PN")
glm.add("Shill bidding, 6,321 x 5, power cauchit", binary, data.shill_bidding, "PC")
glm.add("Affairs, 6,366 x 7, power logit", binary, data.affairs, "PL")
glm.add("Travel mode (fresh), 840 x 6, power logit", binary, data.travel, "PL")

hard = Table("Wide and separated posteriors", "Power logits, measured in the same way.", COLUMNS)
hard.add("50 coefficients, 2,000 simulated rows", binary, data.wide, "PL", 5)
hard.add("Quasi-separation, endometrial, 79 x 4", binary, data.endometrial, "PL", 2)
hard.add("Complete separation, simulated, 200 x 4", binary, data.separated, "PL", 2)

double = Table(
    "Posteriors of DoubleGLM", "Gamma responses, measured in the same way.", COLUMNS, mean_target=20
)
double.add("CPU data, 209 rows, 8 parameters", gamma, data.cpus, "~ mmax + chmax")
double.add("Engel's data, 235 rows, 4 parameters", gamma, data.engel, "~ income")
double.add(
    "2,000 simulated rows, 9 parameters", gamma, lambda: data.continuous(2000), data.DISPERSION
)
double.add("Doctor visits, 2,777 rows, 7 parameters", gamma, data.doctor_visits, "~ disea")
houses = partial(data.from_r, "AER", "HousePrices", "price ~ log(lotsize) + bathrooms + aircon")
double.add("House prices (fresh), 546 rows, 6 parameters", gamma, houses, "~ prefer")

TABLES = [glm, hard, double]
