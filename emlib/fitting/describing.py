"""How a model and its estimates are put into words."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import pandas as pd

from emlib.core.extras import NamesParameters, need
from emlib.data.named import as_names
from emlib.families import Categoricals
from emlib.families.product import Product, families_of
from emlib.models import HMM, ComposedMixture, GatedHMM, Mixture
from emlib.models.latent import LatentComponents

Unknown = list[tuple[int, str]]  # each a component, and a column that it lacks

SHOWN = 24  # parameters that a printed fit lists


def describe(model: object) -> str:
    """Return a short name for a model, without its number of components."""
    if not isinstance(model, LatentComponents):
        return type(model).__name__
    family = model.family
    words = [_describe_family(part) for part in families_of(family)]
    if isinstance(family, Product) and not family.single:
        words = [f"{_listed(key)}: {word}" for key, word in zip(family.keys, words)]
    plain = {ComposedMixture: Mixture, GatedHMM: HMM}.get(type(model), type(model))
    return f"{plain.__name__}({', '.join(words + _settings(model, model._OPTIONS))})"


def _describe_family(family: Any) -> str:
    kind = f"{type(family).__name__} {getattr(family, 'covariance_type', '')}".strip()
    names = set(dir(family)) - {"covariance_type", "prior", "floor"}
    return ", ".join([kind, *_settings(family, names)])


def _settings(owner: Any, names: Iterable[str]) -> list[str]:
    """Return "name=value" for some fields, if plain and not the default."""
    words = []
    for field in fields(owner) if is_dataclass(owner) else ():
        value = getattr(owner, field.name) if field.name in names else None
        plain = isinstance(value, int | float | str | list | tuple)
        if plain and value != field.default:
            words.append(f"{field.name}={_listed(value)}")
    return words


def _listed(value: Any) -> str:
    return " + ".join(map(str, as_names(value)))


def title(model: object) -> str:
    """Return a short name for a model, with any number of components."""
    size = f", K = {model.size}" if isinstance(model, LatentComponents) else ""
    return describe(model) + size


def estimates(
    model: object, params: Any, data: Any, unknown: Unknown
) -> tuple[list[str], pd.DataFrame, list[str]]:
    """Return the parameters as lines of text, and as a frame with any line below it."""
    if type(model) is Mixture and isinstance(params.components, Categoricals):
        weights = pd.DataFrame([params.weights], [("weight", "")])
        frame = pd.concat([weights, params.components.to_frame()]).map(_number)
        lines = [f"weights  {' '.join(frame.iloc[0])}", repr(params.components)]
        return lines, frame.set_axis(pd.MultiIndex.from_tuples(frame.index)), []
    try:
        named = need(model, NamesParameters, "printing").named(params, data)
    except TypeError:  # the model, or its family, has no names to give
        frame = pd.DataFrame({"estimate": {"params": repr(params)}})
        return [f"params = {params!r}"], frame, []
    shown = {name: _shown(name, named[name], unknown) for name in list(named)[:SHOWN]}
    n_more, width = len(named) - SHOWN, max(map(len, shown), default=0)
    rest = [f"and {n_more} more: see summary()"] if n_more > 0 else []
    lines = [f"{name:<{width}}  {value}" for name, value in shown.items()] + rest
    return [f"  {line}" for line in lines], pd.DataFrame({"estimate": shown}), rest


def is_unknown(name: str, unknown: Unknown) -> bool:
    """Say whether a parameter is of a column in which its component has no values."""
    k, *columns = name.partition("[")[2].removesuffix("]").split(", ")
    return any(str(at) == k and column in columns for at, column in unknown)


def _shown(name: str, value: float, unknown: Unknown) -> str:
    return "undetermined" if is_unknown(name, unknown) else _number(value)


def _number(value: float) -> str:
    """Write a number to four decimals, or with four digits if it is small."""
    return f"{value:.4f}" if 0.01 <= abs(value) < 1e15 or not value else f"{value:.4g}"
