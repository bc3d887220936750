"""The command line, printing, figures and clock that the reproduction scripts share."""

import argparse
import os
import time
from contextlib import contextmanager
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd


class Example:
    """One run of a script. A study gives the number of ``replications`` in its source."""

    def __init__(self, description, replications=None):
        parser = argparse.ArgumentParser(
            description=description, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        add = parser.add_argument
        add("--quick", action="store_true", help="run a tiny version, with rough numbers")
        add("--out", type=Path, default="build/figures", help="where figures go (%(default)s)")
        if replications:
            add("--replications", type=int, help=f"per scenario ({replications}; quick: 2)")
            add("--checkpoint", help="a file that keeps finished replications, to resume from")
        arguments = parser.parse_args()

        self.quick, self._out, self._error = arguments.quick, arguments.out, parser.error
        if replications:
            self.replications = arguments.replications or (2 if self.quick else replications)
            self.checkpoint = arguments.checkpoint
        self._out.mkdir(parents=True, exist_ok=True)
        self._wall, self._cpu = time.perf_counter(), time.process_time()

    def read(self, name, source):
        """Read a file from the folder that PLINKGLM_DATA names, or say where to get it."""
        path = Path(os.environ.get("PLINKGLM_DATA", "."), name).expanduser()
        if not path.is_file():
            self._error(
                f"there is no {path}. Download {source}, save it as {name}, "
                "and set PLINKGLM_DATA to its folder."
            )
        return pd.read_csv(path)

    def show(self, title, result, digits=3):
        """Print a result under a title, and a table in full."""
        if isinstance(result, pd.DataFrame | pd.Series):
            result = result.to_string(float_format=f"{{:.{digits}f}}".format, na_rep="")
        print(f"{title}\n{result}\n", flush=True)

    @contextmanager
    def figure(self, name, rows=1, columns=1, **options):
        """Yield the axes of a new figure, and save it afterwards."""
        size = (4.2 * columns, 3.3 * rows)
        figure, axes = plt.subplots(rows, columns, figsize=size, layout="constrained", **options)
        yield axes
        figure.savefig(self._out / f"{name}.png", dpi=75)
        plt.close(figure)

    def finish(self, size):
        """Print how large the run was, and how long it took."""
        wall, cpu = time.perf_counter() - self._wall, time.process_time() - self._cpu
        print(f"Figures: {self._out}\nSize: {size}\nTime: {wall:.1f} s wall, {cpu:.1f} s CPU")
