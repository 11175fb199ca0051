"""For tools that look for it. Everything is declared in pyproject.toml."""

from setuptools import setup

setup()
