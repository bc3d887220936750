"""The names of the rows of a comparison."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from plinkglm.links import PowerLink
from plinkglm.models.binary.base import BinaryModel

#: pandas cuts a longer label when it prints a table.
_LONGEST = 49
#: A tilde or a plus that no parenthesis encloses.
_BETWEEN_TERMS = re.compile(r"\s*[~+]\s*(?![^()]*\))")


def link_label(link: PowerLink) -> str:
    """Name a link, with its alpha if that is fixed."""
    fixed = link.alpha is not None and not link.is_plain
    return f"{link.name}(alpha={link.alpha:.12g})" if fixed else link.name


def model_labels(models: Sequence[Any]) -> list[str]:
    """Name each model by what tells it from the others, or else by its number."""
    *links, means, submodels = zip(*map(_traits, models), strict=True)
    labels = _joined([*links, means, submodels])
    if max(map(len, labels)) > _LONGEST:
        labels = _joined([*links, _abridged(means, lead=0), _abridged(submodels, lead=1)])
    counts = Counter(labels)
    return [
        label if label and counts[label] == 1 else f"{label or 'model'} ({number})"
        for number, label in enumerate(labels, 1)
    ]


def _traits(model: Any) -> tuple[str, ...]:
    """Return the ways in which a model can differ from others as text, the short ones first."""
    schema, binary = model.inputs.schema, isinstance(model, BinaryModel)
    submodel = "scale" if binary else "dispersion"
    terms = " + ".join(schema.scale.terms if schema.scale else []).replace("Intercept", "1", 1)
    return (
        link_label(model.link) if binary else model.family.name,
        "" if binary else model.mean_link.describe("mu"),
        "" if binary else model.dispersion_link.describe("phi"),
        schema.formula or " + ".join(schema.mean.names),
        f"{submodel} ~ {terms}" if terms else "",
    )


def _joined(traits: Sequence[Sequence[str]]) -> list[str]:
    """Join each model's traits, without those that all models share."""
    varying = [trait for trait in traits if len(set(trait)) > 1]
    return [
        ", ".join(trait[place] for trait in varying if trait[place])
        for place in range(len(traits[0]))
    ]


def _abridged(formulas: Sequence[str], lead: int) -> list[str]:
    """Put dots for the parts that all formulas share, apart from the first ``lead`` of each."""
    parts = [_BETWEEN_TERMS.split(formula) for formula in formulas]
    shared = set.intersection(*(set(own[lead:]) for own in parts))
    if not shared:
        return list(formulas)
    rests = [" + ".join(["...", *(p for p in own[lead:] if p not in shared)]) for own in parts]
    return [" ~ ".join([*own[:lead], rest]) for own, rest in zip(parts, rests, strict=True)]
