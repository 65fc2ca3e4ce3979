"""Kubernetes operations guides, and the small library under their snippets."""

__version__ = "0.1.0"
