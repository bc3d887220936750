from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from plinkglm.bayes import moves, sampler
from plinkglm.bayes.convergence import Mixing
from plinkglm.bayes.priors import Priors
from plinkglm.bayes.sampler import sample_posterior
from plinkglm.exceptions import InputError
from tests.bayes.problems import (
    beetles,
    cdf_gap,
    cells,
    four_events,
    logistic_data,
    problem,
    wide_cells,
)
from tests.support import external, shipped

THESIS = "huayanay2023"
#: Kolmogorov's statistic of 2,000 independent draws exceeds this once in 1,500 times.
CDF_TOLERANCE = 0.045
ALPHA_CELLS = cells(-2, 2, 32)


def converged_draws(likelihood, prior, seed=0):
    """Return the pooled draws of a default run, in the working coordinates and as parameters."""
    samples = sample_posterior(likelihood, prior, rng=seed, progress=False)
    assert samples.converged
    assert min(samples.ess_bulk.min(), samples.ess_tail.min()) >= 2000
    assert samples.rhat.max() <= 1.01
    thetas = samples.thetas.reshape(-1, likelihood.regression.size)
    assert len(thetas) <= 10_000
    return thetas, likelihood.regression.to_params(thetas)


def gap_to_grid(likelihood, prior, *edges):
    thetas, _ = converged_draws(likelihood, prior)
    return cdf_gap(thetas, lambda grid: likelihood.loglike(grid) + prior.value(grid), *edges)


def shill(priors):
    data = external("shill_bidding")
    columns = ["Bidder_Tendency", "Successive_Outbidding", "Winning_Ratio", "Auction_Duration"]
    return problem(data[columns], data["Class"], "PC", priors)


def wine(priors):
    data = external("wine")
    columns = ["fixacidity", "volaacidity", "ressugar", "chlorides", "freesulfdioxid", "density"]
    return problem(data[[*columns, "pH", "sulphates", "alcohol"]], data["y"], "PN", priors)


# Means and standard deviations from 10,000 to 40,000 draws of CmdStan 2.39, with no divergences.
STAN = {
    "beetles": (beetles, None, [-8.244, 12.521, -1.2268], [2.591, 3.0641, 0.38436]),
    "beetles, thesis": (beetles, THESIS, [-9.4767, 13.973, -1.3956], [2.7334, 3.2743, 0.36099]),
    "shill": (
        shill,
        None,
        [-11.806, 3.5714, 16.428, 5.8286, 0.23004, 1.0833],
        [1.7535, 0.97894, 2.4311, 1.0152, 0.07529, 0.16833],
    ),
    "shill, thesis": (
        shill,
        THESIS,
        [-24.384, 9.1995, 34.115, 11.741, 0.48245, 1.7452],
        [5.7294, 2.7317, 7.8458, 2.6646, 0.16187, 0.22949],
    ),
    "wine": (
        wine,
        None,
        [-2.130, 0.2223, -0.3210, 0.8576, -0.2114, 0.0997, -1.009, 0.2911, 0.1555, 0.4069, -0.646],
        [1.433, 0.0899, 0.1061, 0.3004, 0.0992, 0.04875, 0.3767, 0.1089, 0.0598, 0.1583, 0.9656],
    ),
}


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("case", STAN)
def test_posterior_is_stans(case, seed):
    make, priors, means, sds = STAN[case]
    _, params = converged_draws(*make(priors=priors), seed)
    assert_allclose((params.mean(axis=0) - means) / sds, 0, atol=0.1)
    assert_allclose(params.std(axis=0), sds, rtol=0.1)


@pytest.mark.parametrize(("link", "seed", "slope"), [("PL", 0, 1), ("PC", 0, 0.5)])
def test_four_events_in_200_rows_match_integration(link, seed, slope):
    edges = wide_cells(0, 0.1, 40, 90), wide_cells(0, 0.02, 40, 110), cells(-2, 2, 24)
    assert gap_to_grid(*problem(*four_events(seed, slope), link), *edges) < CDF_TOLERANCE


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_cauchit_finds_a_second_mode_that_is_too_thin_for_a_grid(seed):
    # Importance sampling on four scrambled Sobol sets of 2**21 points; standard errors below 0.005.
    expected = [0.335, 0.357, 0.247, 0.061]
    thetas, _ = converged_draws(*problem(*four_events(3, 0.5), "PC"), seed)
    shares = np.histogram(thetas[:, 2], cells(-2, 2, 4))[0] / len(thetas)
    assert_allclose(shares, expected, atol=0.035)  # Three standard errors.


def test_cauchit_keeps_its_second_mode_when_the_four_events_are_among_many_rows():
    edges = wide_cells(0, 0.1, 20, 40), wide_cells(0, 0.02, 30, 70), cells(-2, 2, 16)
    assert gap_to_grid(*problem(*four_events(1, 1.0, rows=1500), "PC"), *edges) < CDF_TOLERANCE


@pytest.mark.parametrize("move", ["independence", "hamiltonian"])
def test_each_move_matches_integration_under_complete_separation(move, monkeypatch):
    if move == "hamiltonian":
        monkeypatch.setattr(sampler, "_sample_independently", lambda *_: None)
    x = np.linspace(-1, 1, 20)
    edges = wide_cells(0, 1, 300, 80), wide_cells(4, 1, 600, 80), ALPHA_CELLS
    assert gap_to_grid(*problem(x, x > 0.3), *edges) < CDF_TOLERANCE


def test_cauchit_with_gross_outliers_matches_integration():
    x, y = logistic_data(120, [2.0])
    x[:3, 0], y[:3] = [12, 15, -14], [0, 0, 1]
    edges = wide_cells(0, 0.3, 8, 50), wide_cells(0, 0.3, 60, 80), ALPHA_CELLS
    assert gap_to_grid(*problem(x, y, "PC"), *edges) < CDF_TOLERANCE


def test_an_intercept_alone_leaves_alpha_to_its_prior():
    likelihood, prior = problem(np.empty((50, 0)), np.arange(50) < 7)
    assert gap_to_grid(likelihood, prior, cells(-3, 3, 100), ALPHA_CELLS) < CDF_TOLERANCE


@pytest.mark.parametrize(
    ("slope", "edges"),
    [
        (stats.uniform(-3, 3), cells(-0.3, 0, 100)),  # The data want a slope of 12.
        (stats.halfnorm(scale=0.5), cells(0, 6, 100)),
        (stats.norm(3, 0.001), cells(2.995, 3.005, 30)),
    ],
)
def test_priors_against_the_data_match_integration_over_the_raw_coefficients(slope, edges):
    intercept = stats.norm(0, 5)
    likelihood, prior = beetles(priors=Priors(coef={"x0": intercept, "x1": slope}))

    def log_density(params):
        loglike = likelihood.loglike(likelihood.regression.from_params(params))
        return loglike + intercept.logpdf(params[:, 0]) + slope.logpdf(params[:, 1])

    _, params = converged_draws(likelihood, prior)
    gap = cdf_gap(params, log_density, cells(-6, 4, 100), edges, cells(-2, 2, 64))
    assert gap < CDF_TOLERANCE


def test_a_spike_and_the_data_each_keep_their_mode():
    x, y = logistic_data(200, [0.5], seed=2)
    priors = Priors(coef={"x1": stats.cauchy(0, 0.001)})
    likelihood, prior = problem(x, y, priors=priors, alpha=1.0)
    thetas, _ = converged_draws(likelihood, prior)
    assert 0.1 < (thetas[:, 1] > 0.1).mean() < 0.9
    edges = cells(-1, 1, 60), wide_cells(0, 0.0005, 3, 300)
    assert gap_to_grid(likelihood, prior, *edges) < CDF_TOLERANCE


def test_endometrial_converges_although_one_term_separates_it():
    data = shipped("endometrial")
    _, params = converged_draws(*problem(data[["NV", "PI", "EH"]], data["HG"]))
    assert np.quantile(params[:, 1], 0.025) > 0 > np.quantile(params[:, 3], 0.975)


@pytest.mark.parametrize("rows", [400, 2000])
def test_50_coefficients_satisfy_the_identities_of_any_density(rows):
    """Integration by parts gives E[score] = 0 and E[(theta - mean) * score] = -1."""
    slopes = np.random.default_rng(1).normal(0, 0.3, 49)
    likelihood, prior = problem(*logistic_data(rows, slopes))
    thetas = converged_draws(likelihood, prior)[0]
    scores = (likelihood.gradient(thetas)[1] + prior.gradient(thetas)[1])[:, :50]
    products = (thetas - thetas.mean(axis=0))[:, :50] * scores
    for values, expected in ((scores, 0), (products, -1)):
        errors = (values.mean(axis=0) - expected) / values.std(axis=0) * np.sqrt(2000)
        assert np.abs(errors).max() < 4


@pytest.fixture(scope="module")
def years():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 2000).astype(float)
    y = rng.random(2000) < special.expit(-0.5 - 0.01 * (year - 2005) ** 2)
    return np.column_stack([year, year**2]), y


def test_a_quadratic_in_the_year_is_recovered(years):
    likelihood, prior = problem(*years)
    thetas, params = converged_draws(likelihood, prior)
    lower, upper = np.quantile(likelihood.regression.logit_scale(thetas)[:, 2], [0.005, 0.995])
    assert -0.014 < lower < -0.01 < upper < -0.006
    assert_allclose(np.median(-params[:, 1] / (2 * params[:, 2])), 2005, atol=1)


@pytest.mark.parametrize("link", ["PL", "PC"])
def test_thesis_priors_converge_on_raw_years_and_hold_the_intercept(years, link):
    # The data want an intercept near -40,000, so the posterior's has the spread of its prior.
    _, params = converged_draws(*problem(*years, link, THESIS))
    assert_allclose(params[:, 0].std(), 100, rtol=0.1)


def test_redundant_columns_share_the_slope_of_one():
    _, params = converged_draws(*beetles(priors=THESIS, design=lambda x: np.column_stack([x, x])))
    _, _, means, sds = STAN["beetles, thesis"]
    assert_allclose((params[:, 1] + params[:, 2]).mean(), means[1], atol=0.1 * sds[1])
    assert_allclose((params[:, 1] - params[:, 2]).std(), 100 * np.sqrt(2), rtol=0.1)


def calibration_p_value(replications=100):
    """Simulation-based calibration: the truth's rank among the draws is uniform (Talts 2018)."""
    rng = np.random.default_rng(0)
    priors = Priors(standardized=stats.norm(0, 1))
    template, prior = problem(*logistic_data(60, [0.0, 0.0]), priors=priors)
    ranks = []
    for _ in range(replications):
        truth = np.append(rng.normal(size=3), rng.uniform(-2, 2))[None]
        chance = template.regression.outcomes(truth, template.rows).mean[0]
        likelihood = template.on(replace(template.rows, endog=rng.binomial(1, chance) * 1.0))
        samples = sample_posterior(likelihood, prior, ess=100, rng=rng, max_draws=400)
        thetas = np.vstack([truth, samples.thetas.reshape(-1, 4)])
        statistics = np.column_stack([thetas, likelihood.loglike(thetas) + prior.value(thetas)])
        ranks.append((statistics[1:] < statistics[0]).mean(axis=0))
    return 5 * stats.kstest(ranks, "uniform").pvalue.min()


def test_sampler_is_calibrated():
    assert calibration_p_value() > 0.05


def test_calibration_fails_without_the_proposal_density_in_the_acceptance_ratio(monkeypatch):
    class Unweighted(moves.IndependenceMove):
        def __init__(self, target, mixture, *arguments):
            class Flat:
                sample = mixture.sample

                def logpdf(self, points):
                    return np.zeros(len(points))

            super().__init__(target, Flat(), *arguments)

    monkeypatch.setattr(sampler, "IndependenceMove", Unweighted)
    assert calibration_p_value(60) < 1e-4


@pytest.mark.parametrize("move", ["independence", "hamiltonian"])
def test_a_run_stops_at_its_cap_and_says_so(move, monkeypatch):
    if move == "hamiltonian":
        monkeypatch.setattr(sampler, "_sample_independently", lambda *_: None)
    samples = sample_posterior(*beetles(), rng=0, max_draws=600)
    assert (samples.converged, samples.move) == (False, move)
    assert 550 < samples.thetas[..., 0].size <= 600
    assert 0 < samples.acceptance <= 1


def test_a_slow_run_is_thinned_as_it_goes(monkeypatch):
    monkeypatch.setattr(sampler, "_sample_independently", lambda *_: None)
    monkeypatch.setattr(sampler, "measure_mixing", lambda draws: Mixing(*np.full((3, 2), 2)))
    samples = sample_posterior(*beetles(alpha=1.0), ess=100, rng=0, max_draws=4400)
    assert not samples.converged
    assert samples.thetas[..., 0].size == 1100


def test_one_seed_gives_one_sample_and_no_seed_gives_another():
    first, second, unseeded = (
        sample_posterior(*beetles("PC"), ess=200, rng=rng).thetas for rng in (5, 5, None)
    )
    assert_array_equal(first, second)
    assert not np.isin(unseeded, first).any()


@pytest.mark.parametrize(
    "options", [{"ess": 0}, {"ess": "many"}, {"ess": np.nan}, {"ess": 1e9}, {"max_draws": 3}]
)
def test_unusable_counts_are_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be a number"):
        sample_posterior(*beetles(), **options)
