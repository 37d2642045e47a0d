"""The names that ``emlib`` exports."""

import sys

from emlib import analysis, datasets, families, methods, models, textbook
from emlib.analysis.laws import check_model
from emlib.analysis.report import Report, Verdict
from emlib.core.additive import Additive, split_rows
from emlib.core.errors import AscentError, CollapseError, DegenerateFitWarning
from emlib.core.protocols import Family, Iterate, Method, Model
from emlib.core.run import run_em
from emlib.core.trace import Trace
from emlib.data import Labelled, Weighted
from emlib.data.table import Table
from emlib.estimator import GaussianMixture, MixtureEstimator, select_mixture
from emlib.fitting.bootstrap import Bootstrap, parametric_bootstrap
from emlib.fitting.estimation import fit
from emlib.fitting.imputation import imputations
from emlib.fitting.ratio import LikelihoodRatioTest, likelihood_ratio_test
from emlib.fitting.results import Fit
from emlib.fitting.selection import Selection, select
from emlib.search.restarts import Restarts, run_restarts

__all__ = [
    "fit",
    "Fit",
    "select",
    "parametric_bootstrap",
    "Bootstrap",
    "likelihood_ratio_test",
    "LikelihoodRatioTest",
    "imputations",
    "run_em",
    "Trace",
    "run_restarts",
    "Restarts",
    "GaussianMixture",
    "MixtureEstimator",
    "select_mixture",
    "Selection",
    "check_model",
    "Report",
    "Verdict",
    "Table",
    "Weighted",
    "Labelled",
    "Additive",
    "split_rows",
    "Model",
    "Family",
    "Method",
    "Iterate",
    "AscentError",
    "CollapseError",
    "DegenerateFitWarning",
    "analysis",
    "datasets",
    "families",
    "methods",
    "models",
    "textbook",
]


# A pickle names a class by its module. With a public one, files can move freely.
for _package in (sys.modules[__name__], analysis, families, methods, models):
    for _name in _package.__all__:
        _value = getattr(_package, _name)
        if isinstance(_value, type) and not vars(_value).get("_is_protocol"):
            _value.__module__ = _package.__name__.removesuffix("._public")
