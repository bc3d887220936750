"""Links, families, and the definition of the working coordinates in which estimates are stored.

Raw coefficients lose digits where a covariate is far from zero or alpha is extreme, and a loaded
fit must predict as the original did. So the file holds the coordinates with all that defines them,
and a loaded model uses those even if a later release would choose others for the same rows.
"""

from typing import Any

from plinkglm.likelihoods.binary_regression import BinaryRegression
from plinkglm.likelihoods.double.families import FAMILIES
from plinkglm.likelihoods.double.links import Borrowed, Link, Logarithm, Monomial
from plinkglm.likelihoods.double.regression import DoubleRegression, Submodel
from plinkglm.likelihoods.heteroskedastic import HeteroskedasticRegression
from plinkglm.likelihoods.mixed.covariance import Covariance
from plinkglm.likelihoods.mixed.regression import MixedRegression
from plinkglm.likelihoods.protocol import Regression
from plinkglm.likelihoods.whitening import Whitening
from plinkglm.links import LINKS, get_link
from plinkglm.models.saving.archive import State
from plinkglm.models.saving.supplied import Namespace, Own, read_supplied, write_supplied

_WHITENING = ("constant", "ones", "center", "scale", "inverse_root", "is_binary", "redundant")
_COVARIANCE = ("correlated", "spread", "basis", "intercept")


def pick(source: Any, names: tuple[str, ...]) -> State:
    """Return some entries of a state, or some attributes of an object. The names are the file's."""
    is_state = isinstance(source, dict)
    return {name: source[name] if is_state else getattr(source, name) for name in names}


def write_options(options: dict[str, Any], own: Own) -> State:
    """Describe a model's link or its family and links, and how it integrates."""
    if "family" in options:
        return {
            "family": next(name for name in FAMILIES if FAMILIES[name] == options["family"]),
            "mean_link": _write_link(options["mean_link"], "model.link", own),
            "dispersion_link": _write_link(
                options["dispersion_link"], "model.dispersion_link", own
            ),
        }
    link = options["link"]
    if link.name in LINKS and type(get_link(link.name)) is type(link):
        return options | {"link": {"name": link.name, "alpha": link.alpha}}
    return options | {"link": write_supplied(link, "model.link", own)}


def read_options(state: State, namespace: Namespace) -> dict[str, Any]:
    """Invert `write_options`."""
    if "family" in state:
        links = {key: _read_link(state[key], namespace) for key in ("mean_link", "dispersion_link")}
        return {"family": FAMILIES[state["family"]], **links}
    link = state["link"]
    if "supplied" in link:
        return state | {"link": read_supplied(link, namespace)}
    return state | {"link": get_link(link["name"], link["alpha"])}


def _write_link(link: Link, name: str, own: Own) -> State:
    match link:
        case Logarithm(factor):
            return {"type": "log", "factor": factor}
        case Monomial(power, sign):
            return {"type": "power", "power": power, "sign": sign}
        case Borrowed(source, positive):
            source = source if isinstance(source, str) else write_supplied(source, name, own)
            return {"type": "statsmodels", "link": source, "positive": positive}
    raise TypeError(f"{link!r} has no saved form.")


def _read_link(state: State, namespace: Namespace) -> Link:
    if state["type"] == "log":
        return Logarithm(state["factor"])
    if state["type"] == "power":
        return Monomial(state["power"], state["sign"])
    source = state["link"]
    source = source if isinstance(source, str) else read_supplied(source, namespace)
    return Borrowed(source, state["positive"])


def write_coordinates(regression: Any, own: Own) -> State:
    """Describe what a regression took from its training rows."""
    if isinstance(regression, MixedRegression):
        random = pick(regression.covariance, _COVARIANCE)
        return write_coordinates(regression.fixed, own) | {"random": random}
    if isinstance(regression, DoubleRegression):
        parts = zip(("mean", "dispersion"), regression.submodels, strict=True)
        links = {"mean": "model.link", "dispersion": "model.dispersion_link"}
        return {
            name: pick(part.whitening, _WHITENING)
            | {
                "link": _write_link(part.link, links[name], own),
                "level": part.level,
                "unit": part.unit,
            }
            for name, part in parts
        }
    state = {"mean": pick(regression.whitening, _WHITENING)}
    if isinstance(regression, HeteroskedasticRegression):
        state["scale"] = pick(regression.scaling, _WHITENING)
    return state | pick(regression, ("rate", "offset_center"))


def read_coordinates(
    state: State, options: dict[str, Any], n_groups: int, namespace: Namespace
) -> Regression:
    """Invert `write_coordinates`, given what `read_options` returns."""

    def whitening(name: str) -> Whitening:
        return Whitening(**pick(state[name], _WHITENING))

    def submodel(name: str) -> Submodel:
        link = _read_link(state[name]["link"], namespace)
        return Submodel(link, whitening(name), state[name]["level"], state[name]["unit"])

    if "family" in options:
        return DoubleRegression(options["family"], submodel("mean"), submodel("dispersion"))
    link = options["link"]
    plain = link.family, link.alpha, whitening("mean"), state["rate"], state["offset_center"]
    if "scale" in state:
        return HeteroskedasticRegression(*plain, scaling=whitening("scale"))
    if "random" in state:
        covariance = Covariance(**pick(state["random"], _COVARIANCE))
        return MixedRegression(BinaryRegression(*plain), covariance, n_groups)
    return BinaryRegression(*plain)
