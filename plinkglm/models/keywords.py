"""Answer a keyword from another model or another package with what to write instead."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from plinkglm.arguments import listing, suggestion

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_RANDOM = "Random effects need PowerLinkGLMM. To cluster the errors, use fit(cov_type='cluster')."
_ADVICE = {
    "weights": "Say which kind: freq_weights repeat a row, sampling_weights are inverse "
    "probabilities of selection, and DoubleGLM's var_weights divide the variance.",
    "sampling_weights": "A mixed model would need weights for the groups and for the rows within "
    "them. For population-averaged effects, give the weights to PowerLinkGLM and use "
    "fit(cov_type='cluster').",
    "var_weights": "For proportions, give the counts, as in 'events + non_events ~ x'.",
    "family": "The response is binomial: choose its link with link=. For a continuous response, "
    "use DoubleGLM.",
    "alpha": "To fix the link's power, pass link=get_link(name, alpha=...). The strength of a "
    "penalty is set by fit_regularized(Priors(...)), and the level of a prediction's interval by "
    "its summary_frame(alpha).",
    "draws": "A run lasts until it reaches the effective sample size ess=.",
    "scale_formula": "That is PowerLinkGLM's, and DoubleGLM has dispersion_formula.",
    "dispersion_formula": "That is DoubleGLM's, and PowerLinkGLM has scale_formula.",
    "dispformula": "DoubleGLM calls it dispersion_formula, and PowerLinkGLM scale_formula.",
    "exposure": "Pass its logarithm as offset=.",
    "linear": "Pass which='linear'.",
    "groups": _RANDOM,
    "re_formula": _RANDOM,
    "level": "Only PowerLinkGLMM has conditional and marginal predictions.",
}


def refuse_unknown(given: Iterable[str], known: Collection[str], call: str) -> None:
    """Raise a TypeError for the first keyword that a call does not take."""
    for name in given:
        if name not in known:
            advice = f" {_ADVICE[name]}" if name in _ADVICE else suggestion(name, known)
            raise TypeError(
                f"{call} has no option {name!r}.{advice} Its options are {listing(known, 20)}."
            )


def advises(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Have a method explain the keywords that it does not take. This adds one stack frame."""
    known = list(inspect.signature(method).parameters)[1:]

    @wraps(method)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        owner = args[0] if isinstance(args[0], type) else type(args[0])
        refuse_unknown(kwargs, known, f"{owner.__name__}.{method.__name__}()")
        return method(*args, **kwargs)

    return checked
