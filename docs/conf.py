"""Sphinx's settings. ``make docs`` builds the manual, and needs no network."""

import plinkglm

project = "plinkglm"
author = copyright = "The plinkglm developers"
release = plinkglm.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_build"]

myst_heading_anchors = 3
# Typographic quotes and dashes would rewrite formulas and primes.
smartquotes = False

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"plinkglm {release}"
html_static_path = ["_static"]
html_css_files = ["tables.css"]
html_copy_source = False
