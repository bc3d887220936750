"""The family and the links of a double GLM, however a user names them."""

from typing import Any

from statsmodels.genmod import families as sm_families

from plinkglm.arguments import conjoined
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.double import families, links

#: Each family's class in statsmodels, and its default link.
_FAMILIES = {
    "gaussian": (sm_families.Gaussian, "identity"),
    "gamma": (sm_families.Gamma, "log"),
    "inverse_gaussian": (sm_families.InverseGaussian, "log"),
}
_MEAN_LINKS = {
    "log": sm_families.links.Log,
    "identity": sm_families.links.Identity,
    "inverse": sm_families.links.InversePower,
    "inverse_squared": sm_families.links.InverseSquared,
    "sqrt": sm_families.links.Sqrt,
}


def read_options(family: Any, link: Any, dispersion_link: Any) -> dict[str, Any]:
    """Translate the user's family and links into plain data."""
    for name, own in families.FAMILIES.items():
        theirs, default = _FAMILIES[name]
        if isinstance(family, theirs) or links.normalized(family) == name:
            link = getattr(family, "link", default) if link is None else link
            if not isinstance(link, sm_families.links.Link):
                if links.normalized(link) not in _MEAN_LINKS:
                    raise InputError(
                        f"link={link!r} is not known. Pass an instance of a statsmodels link, or "
                        f"one of {conjoined(list(_MEAN_LINKS))}."
                    )
                link = _MEAN_LINKS[links.normalized(link)]()
            return {
                "family": own,
                "mean_link": links.from_statsmodels(link, own.positive),
                "dispersion_link": links.get_dispersion_link(dispersion_link),
            }
    shown = type(family).__name__ if isinstance(family, sm_families.Family) else repr(family)
    raise InputError(
        f"family must be one of {conjoined(list(_FAMILIES))}, or an instance of one of those "
        f"statsmodels families, such as Gamma(), but it is {shown}. For a lognormal, model "
        "np.log(y) as 'gaussian'; for a binary response, use PowerLinkGLM with scale_formula."
    )
