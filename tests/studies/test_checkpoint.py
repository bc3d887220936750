import multiprocessing
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from plinkglm import InputError
from plinkglm.studies import run_study


def normal(rng, n):
    return rng.normal(size=n)


def study(generate=normal, models=np.mean, replications=10, **options):
    defaults = {"estimands": {"mu": lambda fit: (fit, -np.inf, 1)}, "scenarios": {"n": [3, 5]}}
    return run_study(generate, models, replications, **defaults | {"rng": 1} | options).results


def stored(path):
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        return connection.execute("SELECT count(*) FROM replications").fetchone()[0]


class Counted:
    """The generator, with Ctrl-C pressed at some call."""

    def __init__(self, interrupt_at=None):
        self.calls, self.interrupt_at = 0, interrupt_at

    def __call__(self, rng, n):
        self.calls += 1
        if self.calls == self.interrupt_at:
            raise KeyboardInterrupt
        return normal(rng, n)


def test_an_interrupted_study_runs_only_what_is_left(tmp_path):
    path = tmp_path / "new" / "study.db"
    with pytest.raises(KeyboardInterrupt):
        study(Counted(interrupt_at=14), checkpoint=path)
    generate = Counted()
    assert_frame_equal(study(generate, checkpoint=path, verify=False), study(), check_exact=True)
    assert generate.calls == 20 - 13


def test_a_study_can_grow_and_keeps_a_seed_that_it_drew_itself(tmp_path):
    path = tmp_path / "study.db"
    first = study(checkpoint=path, rng=None)
    grown = study(checkpoint=path, rng=None, replications=12, scenarios={"n": [2, 3, 5]})
    assert len(grown) == 36
    assert_frame_equal(grown.query("n > 2 and replication < 10").reset_index(drop=True), first)
    assert len(study(checkpoint=path, rng=None, replications=2, scenarios={"n": [2, 3, 5]})) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 2}, "another rng"),
        ({"level": 0.9}, "level=0.95"),
        ({"models": {"mean": np.mean}}, "models="),
        ({"scenarios": {"n": [3, 6]}}, "n=5"),
        ({"models": np.median}, "the estimate of 'mu'"),
        ({"generate": lambda rng, n: normal(rng, n) + (n == 5)}, r"\(n=5.0\), the estimate"),
        ({"truth": {"mu": 0}}, "the truth of 'mu'"),
        ({"estimands": {"center": lambda fit: fit}}, "did not have 'center'"),
    ],
)
def test_a_different_study_is_refused_and_changes_nothing(tmp_path, change, message):
    path = tmp_path / "study.db"
    study(checkpoint=path, replications=3)
    before = path.read_bytes()
    with pytest.raises(InputError, match=f"different study.*{message}"):
        study(checkpoint=path, **change)
    assert path.read_bytes() == before


def test_replications_that_failed_altogether_are_tried_again(tmp_path):
    path = tmp_path / "study.db"
    with pytest.warns(RuntimeWarning, match="20 of 20"):
        study(models=lambda sample: sample.typo, checkpoint=path)
    assert_frame_equal(study(checkpoint=path), study())


def test_other_files_are_left_alone(tmp_path):
    text, database = tmp_path / "data.csv", tmp_path / "other.db"
    text.write_text("x,y\n1,2\n")
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("CREATE TABLE people (name)")
    for path in text, database:
        before = path.read_bytes()
        with pytest.raises(InputError, match="cannot be used"):
            study(checkpoint=path)
        assert path.read_bytes() == before


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_killed_again_and_again_loses_nothing(tmp_path):
    path = tmp_path / "study.db"
    study(checkpoint=path, replications=1)
    # A replication is so quick that most kills fall inside a write.
    for _ in range(4):
        options = {"checkpoint": path, "replications": 5000}
        child = multiprocessing.get_context("fork").Process(target=study, kwargs=options)
        written = path.stat().st_size
        child.start()
        while child.is_alive() and path.stat().st_size == written:
            time.sleep(0.001)
        child.kill()
        child.join()
        assert child.exitcode < 0
    count = stored(path)
    assert count > 2
    generate = Counted()
    resumed = study(generate, checkpoint=path, replications=count, verify=False)
    assert generate.calls == count
    assert_frame_equal(resumed, study(replications=count), check_exact=True)
