"""Kinds of density, for the components of a mixture or the states of an HMM."""

from emlib.families.base import BaseFamily
from emlib.families.categorical import Categorical
from emlib.families.counts import Bernoulli, Binomial, Poisson
from emlib.families.gamma import Gamma
from emlib.families.gaussian import Gaussian, Gaussians, Moments, NormalInverseWishart
from emlib.families.levels import Categoricals
from emlib.families.product import Parts, Product
from emlib.families.regression import (
    BinomialRegression,
    Lines,
    NegativeBinomialRegression,
    PoissonRegression,
    Regression,
)
from emlib.families.skewed import NegativeBinomial
from emlib.families.student import Students, StudentT

__all__ = [
    "BaseFamily",
    "Binomial",
    "Bernoulli",
    "Poisson",
    "Categorical",
    "Categoricals",
    "Regression",
    "PoissonRegression",
    "BinomialRegression",
    "NegativeBinomialRegression",
    "Gamma",
    "NegativeBinomial",
    "Product",
    "Parts",
    "Lines",
    "Gaussian",
    "Gaussians",
    "Moments",
    "NormalInverseWishart",
    "StudentT",
    "Students",
]
