"""Say what the benchmarks ran on."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

_PACKAGES = (
    "plinkglm numpy scipy pandas statsmodels emcee scikit-learn glum arviz nutpie pymc numba"
)
_PACKAGES += " numpyro jax"
_R_VERSIONS = """for (name in intersect(c("base", "lme4", "gamlss"), .packages(TRUE)))
  cat(sub("base", "R", name), " ", format(packageVersion(name)), "\n", sep = "")"""


def _search(path, pattern):
    found = path.is_file() and re.search(pattern, path.read_text())
    return found[1] if found else None


def describe():
    """Return the hardware, and the versions of the peers that are installed."""
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {installed[name]}" for name in _PACKAGES.split() if name in installed]
    makefile = Path(os.environ.get("CMDSTAN", "")) / "makefile"
    if cmdstan := _search(makefile, r"CMDSTAN_VERSION := (\S+)"):
        versions.append(f"CmdStan {cmdstan}")
    if shutil.which("Rscript"):
        versions += subprocess.check_output(["Rscript", "-e", _R_VERSIONS], text=True).splitlines()
    processor = _search(Path("/proc/cpuinfo"), r"model name\s*: (.*)") or platform.processor()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"Hardware: {processor}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()} on {platform.machine()}.\n\nVersions: {', '.join(versions)}."
    )
