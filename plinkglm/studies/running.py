"""Run the replications of a study that a checkpoint does not already hold."""

from __future__ import annotations

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.arguments import check_coverage, listing, one_or_several, read_count
from plinkglm.exceptions import InputError, warn
from plinkglm.parallel import Seed, run_tasks, spawn_seeds
from plinkglm.studies.checkpoint import Checkpoint, first_difference, open_checkpoint
from plinkglm.studies.estimands import Caller, parameters, read_estimands
from plinkglm.studies.replication import Plan, Record, Replication, Scenario, read_truth
from plinkglm.studies.study import COLUMNS, Study

#: Scenarios times replications. Every record is held in memory.
MAX_REPLICATIONS = 5_000_000
_RESERVED = {"rng", "data", "level", *COLUMNS}
#: On resuming, one replication of each scenario is run again, and at least this many in all.
_FEWEST_REPLAYS = 3


def run_study(
    generate: Callable[..., Any],
    models: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    replications: int,
    *,
    truth: Any = None,
    estimands: Any = parameters,
    scenarios: Any = None,
    level: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    verify: bool = True,
    progress: bool | None = None,
) -> Study:
    """Draw many data sets, fit every model to each, and record the estimates.

    After its first argument, each of your functions is given whichever of the scenario's settings
    it names.

    Parameters
    ----------
    generate : callable
        ``generate(rng)`` returns one data set, of any type, drawn with that NumPy Generator.
    models : callable or dict of callables
        ``model(data)`` returns a fit. One that needs random numbers, as ``fit_bayes`` does, must
        take them from an argument named ``rng``.
    replications : int
        The number of data sets in each scenario.
    truth : dict or callable, optional
        The true value of each estimand by name, or ``truth(data)`` that returns them.
    estimands : callable, list or dict of callables
        ``estimand(fit)``, which may also name ``data``, ``level`` and ``rng``, returns a number,
        ``(estimate, se)``, ``(estimate, lower, upper)`` or ``(estimate, se, lower, upper)``, a dict
        or Series of those, or a DataFrame with those columns and a row per name. `parameters`,
        `shape`, `marginal_effects`, `criteria` and `classification` are ready-made.
    scenarios : dict of lists, list of dicts or DataFrame, optional
        Settings, such as ``{"n": [100, 500], "alpha": [0.4, 3]}`` for their four combinations.
    level : float
        The confidence level that estimands are given.
    rng : int or Generator, optional
        The seed. A replication's results depend on it, and not on the number of replications, the
        other scenarios or models, the backend or the number of workers.
    n_jobs : int, optional
        The number of joblib workers.
    checkpoint : path, optional
        A file that receives each replication as it ends. The same call resumes from it, and may
        add replications or scenarios.
    verify : bool
        On resuming, run a few stored replications again, and refuse the file if they differ.
        Turn it off only for results that cannot repeat, such as timings.
    progress : bool, optional
        By default a bar appears only on long runs.

    Returns
    -------
    Study

    Warns
    -----
    RuntimeWarning
        If any fit or estimand failed. Each failure keeps a row with its reason.

    Examples
    --------
    >>> study = run_study(
    ...     lambda rng, n: rng.normal(1.0, size=n),
    ...     {"mean": np.mean, "median": np.median},
    ...     replications=400,
    ...     scenarios={"n": [25]},
    ...     estimands={"center": lambda fit: fit},
    ...     truth={"center": 1.0},
    ...     rng=1,
    ... )
    >>> study.summary()["rmse"].round(2).tolist()
    [0.2, 0.26]
    """
    cases = _read_scenarios(scenarios)
    replications = read_count(replications, "replications")
    _check_size(len(cases) * replications)
    plan = _read_plan(generate, models, estimands, truth, level, rng, list(cases[0].settings))
    tasks = {(case.key, number): (case, number) for case in cases for number in range(replications)}
    running: dict[str, Any] = {"n_jobs": n_jobs, "progress": progress}
    if checkpoint is None:
        done = run_tasks(plan.run, tasks.values(), description="Replications", **running)
    else:
        with open_checkpoint(checkpoint) as file:
            plan, done = _resume(file, plan, cases, seeded=rng is not None)
            if verify and done:
                _replay(file, plan, cases, done, running)
            finished = {each[:2] for each in done}
            left = [task for key, task in tasks.items() if key not in finished]
            running |= {"description": "Replications", "on_result": file.save}
            done += run_tasks(plan.run, left, **running)

    records = {each[:2]: each.records for each in done}
    rows = [
        (*case.labels.values(), number, *record)
        for key, (case, number) in tasks.items()
        for record in records[key]
    ]
    settings = list(cases[0].labels)
    study = Study(pd.DataFrame(rows, columns=[*settings, "replication", *Record._fields]))
    _report(study, plan)
    return study


def _check_size(count: int) -> None:
    if count > MAX_REPLICATIONS:
        raise InputError(
            f"The study has {count:,} replications or more in all; the limit is "
            f"{MAX_REPLICATIONS:,}. Split it by scenario."
        )


def _read_plan(
    generate: Any,
    models: Any,
    estimands: Any,
    truth: Any,
    level: float,
    rng: Seed,
    settings: list[str],
) -> Plan:
    check_coverage(level)
    if not isinstance(models, Mapping):
        models = {"model": models}
    if not models:
        raise InputError("models is empty. Pass {name: function}, each from data to a fit.")
    seeded = [*settings, "rng"]
    plan = Plan(
        Caller.of(generate, "generate", settings),
        {str(name): Caller.of(fit, f"The model {name!r}", seeded) for name, fit in models.items()},
        read_estimands(estimands, [*seeded, "data", "level"]),
        Caller.of(truth, "truth", seeded)
        if callable(truth)
        else read_truth({} if truth is None else truth),
        float(level),
        spawn_seeds(rng, 1)[0],
    )
    callers = [plan.generate, *plan.models.values(), *plan.estimands.values(), plan.truth]
    named = [caller.names for caller in callers if isinstance(caller, Caller)]
    for name in settings:
        if not any(names is None or name in names for names in named):
            raise InputError(
                f"scenarios sets {name!r}, but no function takes an argument of that name. "
                f"Add it, as in generate(rng, {name})."
            )
    return plan


def _read_scenarios(scenarios: Any) -> list[Scenario]:
    if scenarios is None:
        scenarios = {}
    if isinstance(scenarios, pd.DataFrame):
        scenarios = scenarios.to_dict("records")
    elif isinstance(scenarios, Mapping):
        several = [one_or_several(each) for each in scenarios.values()]
        _check_size(math.prod(map(len, several)))
        scenarios = [dict(zip(scenarios, row, strict=True)) for row in itertools.product(*several)]
    listed = list(scenarios) if isinstance(scenarios, Iterable) else []
    if not listed or not all(
        isinstance(each, Mapping) and each.keys() == listed[0].keys() for each in listed
    ):
        raise InputError(
            "scenarios must be a dict of lists, none of them empty, or a list of dicts with the "
            "same keys, as in [{'n': 100}, {'n': 500}]."
        )
    if reserved := _RESERVED & listed[0].keys():
        raise InputError(f"A study uses the name {min(reserved)!r} itself. Rename that setting.")
    cases = []
    for each in listed:
        labels = {name: _label(each[name]) for name in listed[0]}
        # 3 and 3.0 are one setting, which a DataFrame of scenarios may turn into each other.
        parts = (f"{k}={float(v) if isinstance(v, int) else v}" for k, v in sorted(labels.items()))
        cases.append(Scenario(dict(each), labels, ", ".join(parts)))
    key, count = Counter(case.key for case in cases).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} scenarios read alike: {key}. Remove the repeats or, for objects, set their "
            "names and look them up inside your functions."
        )
    return cases


def _label(value: Any) -> Any:
    """Return a setting as a table can show it, the same in every process."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str | int | float):
        return value
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def _resume(
    file: Checkpoint, plan: Plan, cases: Sequence[Scenario], seeded: bool
) -> tuple[Plan, list[Replication]]:
    """Return the stored replications, and the plan with their seed if it had none of its own."""
    own = {"seed": plan.seed.entropy, "models": list(plan.models), "level": plan.level}
    stored, done = file.describe(own), file.load()
    if seeded and stored["seed"] != own["seed"]:
        raise file.refusal("it was run with another rng")
    for name in ("models", "level"):
        if stored[name] != own[name]:
            raise file.refusal(f"it has {name}={stored[name]!r}, not {own[name]!r}")
    if foreign := {each.scenario for each in done} - {case.key for case in cases}:
        raise file.refusal(f"it has the scenario ({min(foreign)}), which this call lacks")
    seed = np.random.SeedSequence(stored["seed"], spawn_key=plan.seed.spawn_key)
    return replace(plan, seed=seed), done


def _replay(
    file: Checkpoint,
    plan: Plan,
    cases: Sequence[Scenario],
    done: Sequence[Replication],
    running: Mapping[str, Any],
) -> None:
    """Compare functions by what they return. Their text would miss whatever they call or read."""
    firsts = {each.scenario: each for each in reversed(done)}
    stored = {each[:2]: each for each in [*firsts.values(), *done[:_FEWEST_REPLAYS]]}
    by_key = {case.key: case for case in cases}
    tasks = [(by_key[key], number) for key, number in stored]
    for fresh in run_tasks(plan.run, tasks, description="Verifying", **running):
        if difference := first_difference(stored[fresh[:2]].records, fresh.records):
            where = f" of ({fresh.scenario})" if fresh.scenario else ""
            raise file.refusal(
                f"in replication {fresh.number}{where}, {difference}. Either a function has "
                "changed, or one draws random numbers that do not come from its rng argument"
            )


def _report(study: Study, plan: Plan) -> None:
    results, failures = study.results, study.failures
    if len(failures):
        keys = [*study.settings, "replication", "model"]
        failed, fits = (len(frame.drop_duplicates(keys)) for frame in (failures, results))
        warn(
            f"{failed:,} of {fits:,} fits failed, or had an estimand that did; study.failures "
            f"lists them, and summary() counts them. Usually: {failures['error'].mode().iloc[0]}",
            RuntimeWarning,
        )
    elif isinstance(plan.truth, dict):
        recorded = results["estimand"].unique().tolist()
        if unused := [name for name in plan.truth if name not in recorded]:
            warn(
                f"truth names {listing(unused)}, but the estimands are {listing(recorded, 30)}. "
                "Correct the name, or add to estimands=.",
                RuntimeWarning,
            )
