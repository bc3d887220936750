"""Which link best detects shill bidders, who are 11% of the bidders in these auctions?

Tables 13 and 14 and Figure 10 of de la Cruz Huayanay (2023), under that thesis' priors.
"""

import pandas as pd
from _example import Example

import plinkglm as plg

example = Example(__doc__)
links = ["L", "PC"] if example.quick else ["L", "PL", "PN", "PC", "PRG", "PLA"]
ess, folds = (100, 2) if example.quick else (2000, 4)
sampling = {"method": "bayes", "priors": "huayanay2023", "ess": ess, "rng": 1}
METRICS = ["TPR", "CSI", "SGS", "SSI", "FAITH", "MCC", "GM", "F1", "KAPPA", "threshold", "log_loss"]

bids = example.read("shill_bidding.csv", "'Shill Bidding' from the UCI Machine Learning Repository")
features = bids.loc[:, "Bidder_Tendency":"Auction_Duration"]
bids[features.columns] = (features - features.mean()) / features.std()

# The thesis keeps the four features whose HPD intervals exclude zero.
full = plg.compare_links("Class ~ " + " + ".join(features), bids, ["L", "PC"], **sampling)
with example.figure("shill_bidding_features", columns=2, sharey=True) as axes:
    for ax, (link, posterior) in zip(axes, full.fits.items(), strict=True):
        posterior.plot_forest(features.columns, ax=ax).set_title(link)
formula = "Class ~ Bidder_Tendency + Successive_Outbidding + Winning_Ratio + Auction_Duration"

train = bids.sample(frac=0.75, random_state=1)
test = bids.drop(train.index)
posteriors = plg.compare_links(formula, train, links, **sampling).fits

scores = pd.DataFrame()
for link, posterior in posteriors.items():
    cut = plg.metrics.best_threshold(train["Class"], posterior.fittedvalues, "KAPPA")
    scores[link] = plg.metrics.classification_metrics(test["Class"], posterior.predict(test), cut)
example.show("Table 13. Metrics on the test rows", scores.loc[METRICS].T)

estimates = posteriors["power_cauchit"].summary_frame()
example.show("Table 14. The power cauchit", estimates[["mean", "sd", "lower", "upper"]])

# One split ranks the links largely by luck. Cross-validation tests every row, and gives an error.
table = plg.compare_links(formula, bids, links, cv=folds, **sampling)
columns = ["KAPPA", "log_loss", "delta_log_loss", "delta_log_loss_se", "LOO", "converged"]
example.show(f"{folds}-fold cross-validation", table[columns], digits=4)

example.finish(f"{len(bids):,} bids, {len(links)} links, one split and {folds} folds, ess={ess}")
