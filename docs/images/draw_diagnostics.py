"""Draw the pictures of docs/diagnostics.md: ``python docs/images/draw_diagnostics.py``."""

from pathlib import Path

import matplotlib.pyplot as plt

import plinkglm as plg

HERE = Path(__file__).parent

beetles = plg.datasets.load_beetles()
logit, power = (
    plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, link).fit()
    for link in ("logit", "power_logit")
)
logit.plot_diagnostics(rng=1).savefig(HERE / "diagnostics_panel.png", dpi=70)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(12.6, 3.4), layout="constrained")
plg.plots.link_curves("power_logit", alphas=[0.25, 1, 4], ax=left)
power.profile_alpha().plot(ax=middle)
power.refine(rng=1).plot_density("alpha", ax=right)
figure.savefig(HERE / "diagnostics_alpha.png", dpi=70)
