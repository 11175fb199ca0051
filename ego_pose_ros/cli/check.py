"""check."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare."""


def run(options: argparse.Namespace) -> None:
    """Run."""
