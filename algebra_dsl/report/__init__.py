"""One self-contained HTML page about a model."""

from algebra_dsl.report.page import html_report

__all__ = ["html_report"]
