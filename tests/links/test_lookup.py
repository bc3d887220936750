import pytest
from scipy import stats
from statsmodels.genmod.families import links as sm_links

from plinkglm import links
from plinkglm.exceptions import InputError
from plinkglm.links import get_link


def test_the_catalogue():
    assert [len(set(names)) for names in (links.PLAIN_LINKS, links.IDENTIFIABLE_LINKS)] == [6, 10]
    assert len({get_link(name).code for name in links.LINKS}) == 20


@pytest.mark.parametrize("name", links.LINKS)
def test_every_spelling_gives_the_same_link(name):
    link = get_link(name, 1 if name in links.PLAIN_LINKS else 2.5)
    kind = type(link)
    for spelling in (link.name, name.upper(), link.code, link.code.lower(), kind.__name__, kind):
        assert get_link(spelling, link.alpha) == link
    assert get_link(link) is link
    assert getattr(links, kind.__name__) is kind


def test_other_names():
    assert get_link("Scobit") == links.ReversePowerLogit()
    assert get_link("standardised power logit") == links.StandardizedPowerLogit()
    assert get_link(sm_links.Cauchy) == get_link("cauchy") == links.Cauchit()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["power_logti"], "Did you mean 'power_logit'"),
        (["logit", 2], "Use the link 'power_logit'"),
        ([sm_links.Power(2)], "cannot be Power"),
        ([sm_links.CDFLink(stats.t(3))], "cannot be CDFLink"),
        ([sm_links.Log], "cannot be Log"),
        ([None], "cannot be None"),
    ],
)
def test_what_is_not_a_link(arguments, message):
    with pytest.raises(InputError, match=message):
        get_link(*arguments)
