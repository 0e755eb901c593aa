"""The command line: arguments in, exit status out."""

from .app import main

__all__ = ["main"]
