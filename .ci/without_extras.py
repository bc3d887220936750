"""An install without extras holds its data and type marker, and names each extra that it lacks."""

from importlib import import_module, resources
from unittest import TestCase

import plinkglm as plg

assert (resources.files(plg) / "py.typed").is_file()
assert all(len(getattr(plg.datasets, name)()) for name in plg.datasets.__all__)

model = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", plg.datasets.load_beetles())
posterior = model.fit_bayes(ess=400, rng=1)
uses = {
    "plot": posterior.plot_trace,
    "arviz": posterior.to_arviz,
    "sklearn": lambda: import_module("plinkglm.sklearn"),
}
for extra, use in uses.items():
    TestCase().assertRaisesRegex(ImportError, rf"plinkglm\[{extra}\]", use)
