"""The package's metadata agrees with its code."""

import ast
import configparser
import re
import sys
from pathlib import Path

import plinkglm as plg

ROOT = Path(__file__).parent.parent
#: Distributions that are imported under another name.
MODULES = {"arviz-stats": "arviz_stats", "scikit-learn": "sklearn"}


def test_declared_dependencies_are_those_imported():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    # joblib imports Dask, so that extra appears in no import of ours.
    extras = [setup["options.extras_require"][name] for name in ("plot", "arviz", "sklearn")]
    names = re.findall(r"([\w-]+)>=", " ".join([setup["options"]["install_requires"], *extras]))

    imported = set()
    for path in (ROOT / "plinkglm").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    foreign = {name.partition(".")[0] for name in imported} - {"plinkglm", *sys.stdlib_module_names}
    assert foreign == {MODULES.get(name, name) for name in names}


def test_citation_and_changelog_name_this_release():
    citation = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert f"\nversion: {plg.__version__}\n" in citation
    assert f"\n## {plg.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
