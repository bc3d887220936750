"""A study's finished replications, in an SQLite file.

Each is one transaction, so a process killed at any moment leaves a whole number of them.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from plinkglm.exceptions import InputError
from plinkglm.studies.replication import Record, Replication

_TABLES = {
    "plinkglm_study": "(description TEXT NOT NULL)",
    "replications": "(scenario TEXT, number INTEGER, records TEXT, PRIMARY KEY (scenario, number))",
}


class Checkpoint:
    """An open file of replications, with the description of the study that they belong to."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        self._connection, self._path = connection, path

    def describe(self, description: dict[str, Any]) -> dict[str, Any]:
        """Return the stored description. A file that is new, or has no result, takes this one."""
        execute = self._connection.execute
        execute("BEGIN IMMEDIATE")
        with self._connection:
            found = {name for (name,) in execute("SELECT name FROM sqlite_master")}
            if found and not found >= _TABLES.keys():
                raise sqlite3.DatabaseError("it is another program's database")
            for name, columns in _TABLES.items():
                execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
            if execute("SELECT 1 FROM replications").fetchone() is None:
                execute("DELETE FROM plinkglm_study")
                execute("INSERT INTO plinkglm_study VALUES (?)", [json.dumps(description)])
            return json.loads(execute("SELECT description FROM plinkglm_study").fetchone()[0])

    def load(self) -> list[Replication]:
        query = "SELECT scenario, number, records FROM replications ORDER BY number, scenario"
        return [
            Replication(scenario, number, [Record(*record) for record in json.loads(records)])
            for scenario, number, records in self._connection.execute(query)
        ]

    def save(self, replication: Replication) -> None:
        """Store a replication, unless it failed altogether: its cause may be put right."""
        if not replication.failed:
            row = replication.scenario, replication.number, json.dumps(replication.records)
            self._connection.execute("INSERT OR REPLACE INTO replications VALUES (?, ?, ?)", row)

    def refusal(self, difference: str) -> InputError:
        return InputError(
            f"checkpoint={str(self._path)!r} holds a different study: {difference}. "
            "Use another file, or delete this one to start again."
        )


@contextmanager
def open_checkpoint(path: str | os.PathLike[str]) -> Iterator[Checkpoint]:
    """Open or create the file, and leave alone any that is not a checkpoint."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as connection:
            yield Checkpoint(connection, path)
    except sqlite3.Error as error:
        raise InputError(
            f"checkpoint={str(path)!r} cannot be used ({error}). Name a new file, or one that "
            "run_study wrote."
        ) from None


def first_difference(stored: Sequence[Record], fresh: Sequence[Record]) -> str | None:
    """Say how two runs of a replication differ, beyond what another processor would explain."""
    before, now = ({r[:2]: r for r in records} for records in (stored, fresh))
    for model, estimand in sorted(before.keys() ^ now.keys(), key=str):
        was = "had" if (model, estimand) in before else "did not have"
        return f"model {model!r} {was} {'a failure' if estimand is None else repr(estimand)}"
    for (model, estimand), record in before.items():
        for field in ("truth", "estimate", "se", "lower", "upper"):
            old, new = (getattr(each, field) for each in (record, now[model, estimand]))
            if not np.isclose(old, new, rtol=1e-6, atol=1e-12, equal_nan=True):
                return f"the {field} of {estimand!r} by {model!r} was {old:.8g}, and is {new:.8g}"
    return None
