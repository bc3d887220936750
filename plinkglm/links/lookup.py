"""From whatever a user passes as ``link=`` to a `PowerLink`."""

import re

from statsmodels.genmod.families import links as sm_links

from plinkglm.arguments import suggestion
from plinkglm.exceptions import InputError
from plinkglm.links import catalog
from plinkglm.links.base import PowerLink

_CLASSES = [link for link in PowerLink.__subclasses__() if link.__module__ == catalog.__name__]

#: The name of every link.
LINKS = tuple(link.name for link in _CLASSES)
#: The six links without a power.
PLAIN_LINKS = tuple(link.name for link in _CLASSES if link.is_plain)
#: The ten power links whose alpha can be estimated. A power only shifts the loglog link.
IDENTIFIABLE_LINKS = tuple(
    f"{kind}_{name}"
    for name in PLAIN_LINKS
    if name != "loglog"
    for kind in ("power", "reverse_power")
)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower()).replace("standardised", "standardized")


_BY_KEY = {_key(label): link for link in _CLASSES for label in (link.name, link.code)} | {
    "scobit": catalog.ReversePowerLogit,
    "cauchy": catalog.Cauchit,
    "rspl": catalog.StandardizedReversePowerLogit,
    "reversestandardizedpowerlogit": catalog.StandardizedReversePowerLogit,
}

# Matched by exact type: all of these, and links that are none of them, inherit from Logit.
_FROM_STATSMODELS = {
    sm_links.Logit: catalog.Logit,
    sm_links.Probit: catalog.Probit,
    sm_links.Cauchy: catalog.Cauchit,
    sm_links.CLogLog: catalog.CLogLog,
    sm_links.LogLog: catalog.LogLog,
}


def get_link(link: object, alpha: float | None = None) -> PowerLink:
    """Return the link that a name, a code, a class or an instance stands for.

    Parameters
    ----------
    link : str, link or link class
        A name (``"power_logit"``, ``"scobit"``) or code (``"PL"``) in any letter case, a link
        from `plinkglm.links`, or statsmodels' ``Logit``, ``Probit``, ``Cauchy``, ``CLogLog`` or
        ``LogLog``.
    alpha : float, optional
        The power. By default an instance keeps its own, and any other is left to be estimated.

    Returns
    -------
    PowerLink

    Examples
    --------
    >>> get_link("scobit", alpha=0.5)
    ReversePowerLogit(alpha=0.5)
    """
    if isinstance(link, str):
        return _named(link)(alpha)
    if isinstance(link, PowerLink):
        return link if alpha is None else link.with_alpha(alpha)
    kind = link if isinstance(link, type) else type(link)
    if issubclass(kind, PowerLink) and kind is not PowerLink:
        return kind(alpha)
    if kind in _FROM_STATSMODELS:
        return _FROM_STATSMODELS[kind](alpha)
    found = kind.__name__ if issubclass(kind, sm_links.Link) else repr(link)
    raise InputError(
        f"link cannot be {found}. Pass a name such as 'power_logit', a link from plinkglm.links, "
        "or statsmodels' Logit, Probit, Cauchy, CLogLog or LogLog."
    )


def _named(name: str) -> type[PowerLink]:
    if _key(name) in _BY_KEY:
        return _BY_KEY[_key(name)]
    hint = suggestion(name.lower(), LINKS)
    raise InputError(f"There is no link named {name!r}.{hint} The links are {', '.join(LINKS)}.")
