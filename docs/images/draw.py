"""Redraw the manual's pictures: ``python docs/images/draw.py [PAGE.md ...]``.

A picture that follows a Python block, or that block's output, is the last figure that it draws.
"""

import re
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"```python\n(.*?)```\n(?:\n```text\n.*?```\n)?(?:\n!\[.*?\]\((.*?)\))?", re.S)

pages = [Path(name).resolve() for name in sys.argv[1:]]
for page in pages or [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    while blocks and not blocks[-1][1]:
        blocks.pop()
    namespace = {"__name__": "__main__"}
    with TemporaryDirectory() as scratch, chdir(scratch):
        for code, picture in blocks:
            exec(code, namespace)
            if picture:
                plt.savefig(page.parent / picture, dpi=100)
            plt.close("all")
