"""Gather what is known of a model, and fill the page with it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure
from pygments import highlight
from pygments.formatters import HtmlFormatter

from algebra_dsl.algebras.finite.automaton import Automaton
from algebra_dsl.algebras.finite.base import FiniteAlgebra
from algebra_dsl.compiler import Model
from algebra_dsl.compiler.description import describe_algebra
from algebra_dsl.errors import AlgebraError
from algebra_dsl.kernels import real_form
from algebra_dsl.laws.generators import GeneratorMatrices
from algebra_dsl.report import mathematics, plots
from algebra_dsl.symbolic import Budget, Engine
from algebra_dsl.syntax.highlighting import AlgLexer
from algebra_dsl.testing import Report, check
from algebra_dsl.testing.display import findings_as_html, format_share

_BUDGET = Budget(seconds=3)
_LARGEST_DRAWN_ORDER = 120


def html_report(model: Model | Report, checked: Report | None = None) -> str:
    """One self-contained HTML page about a model or a check, as text.

    Args:
        model: a compiled model, trained or not; or the report from `ad.check` of any function.
        checked: a compiled model's report from `ad.check`. Without one, it is checked first.

    >>> "<html" in html_report(ad.check(lambda words: words.sum(1), "Cyclic(3)", pairs=100))
    True
    """
    if isinstance(model, Model):
        checked = check(model) if checked is None else checked
        return _page(checked, model)
    report = model if isinstance(model, Report) else checked
    if not isinstance(report, Report):
        raise AlgebraError(
            f"a page shows a compiled model or a check, not a {type(model).__name__}",
            hint="Check it first: `ad.html_report(ad.check(net, ...))`.",
        )
    return _page(report, None)


def _page(checked: Report, model: Model | None) -> str:
    theory = model.theory if model is not None else None
    engine = Engine(theory, _BUDGET) if theory and theory.has_words and theory.generators else None
    order = engine.order() if engine else None
    small = engine if isinstance(order, int) and 1 < order <= _LARGEST_DRAWN_ORDER else None
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():
        # Only the layout is measured with matplotlib's font; the browser supplies the glyphs.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {
            name: plots.as_data_url(figure)
            for name, figure in _figures(model, checked, small)
            if figure is not None
        }
    pages = Environment(
        loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("page.html").render(
        model=model,
        order=order,
        checked=checked,
        findings=Markup(findings_as_html(checked)),
        share=format_share,
        figures=figures,
        **({} if model is None else _parts_of(model)),
    )


def _parts_of(model: Model) -> dict[str, Any]:
    theory, text = model.theory, model.spec.span.source.text
    return {
        "presentation": mathematics.presentation(theory),
        "equations": {law.name: mathematics.equations(law, theory) for law in theory.laws},
        "facts": describe_algebra(model),
        "metrics": dict(_metrics(model.record.metrics)),
        "source": Markup(highlight(text, AlgLexer(), HtmlFormatter(noclasses=True))),
    }


def _figures(
    model: Model | None, checked: Report, small: Engine | None
) -> Iterator[tuple[str, Figure | None]]:
    yield "growth", plots.error_growth(checked.laws)
    yield "separation", plots.separation_histogram(checked.separation)
    yield "rates", plots.violation_rates(checked.laws)
    if model is None:
        return
    yield "training", plots.training_curves(model.record.history)
    yield "generators", _generators(model)
    if isinstance(algebra := model.algebra, FiniteAlgebra):
        classes = () if algebra.has_readout else model.record.classes or ()
        yield "tables", plots.grids(algebra.grids(classes), algebra.caption())
        if isinstance(algebra, Automaton):
            yield "machine", plots.state_diagram(*algebra.grids(classes))
    if small is not None:
        try:
            yield "cayley", plots.cayley_graph(small.cayley_graph(), model.theory)
        except AlgebraError:
            return  # The order is known, but not how to tell the elements apart.


@torch.no_grad()
def _generators(model: Model) -> Figure | None:
    """The matrices of the outermost algebra that has any: `directional` only borrows its own."""
    for algebra in model.algebra.modules():
        if isinstance(algebra, GeneratorMatrices) and algebra.theory.generators:
            names = algebra.theory.generators[: plots.MOST_HEAT_MAPS]
            matrices = real_form(algebra.generator_matrices()[: len(names)])
            return plots.heat_maps(names, matrices.cpu().double().numpy())
    return None


def _metrics(metrics: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in metrics.items():
        if isinstance(value, dict):
            value = value.get("message")
        if value is not None and not isinstance(value, bool):
            yield name.replace("_", " "), f"{value:.4g}" if isinstance(value, float) else str(value)
