"""Sphinx reads the whole checkout, so that the pages' links work on the site and as Markdown."""

import concordant

project, release = "concordant", concordant.__version__
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*.rst", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
extensions = ["myst_nb", "sphinx.ext.autodoc", "numpydoc"]
html_theme = "pydata_sphinx_theme"

myst_heading_anchors = 3
# The tests run the notebooks, and their outputs are saved in them.
nb_execution_mode = "off"

default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator, tuple"}
autodoc_typehints = "none"
numpydoc_show_class_members = False
# Every check of numpydoc's, but for optional sections and two points of layout.
numpydoc_validation_checks = {"all", "ES01", "EX01", "SA01", "GL01", "RT02"}
numpydoc_validation_exclude = {
    # These inherit the docstring of the base class, which is checked.
    r"(?<!\.Prior)\.log_size_mass$",
    r"(?<!\.Dictionary)\.evaluate$",
    # PyMC and namedtuple write these docstrings.
    r"\.(default_tune_steps|stats_dtypes|stats_dtypes_shapes|vars)$",
    r"\.ErrorSurface\.",
}


def _is_scikit_learns(app, what, name, member, skip, options):
    """Its own methods are described, and their links resolve, in its own manual."""
    return skip or str(getattr(member, "__module__", "")).startswith("sklearn")


def setup(app):
    app.connect("autodoc-skip-member", _is_scikit_learns)
