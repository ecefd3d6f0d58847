"""The `twostream` command: arguments, messages and exit status.

Anything heavy is imported inside a command, so that `--help` answers at once.
"""

from twostream.cli.main import main

__all__ = ["main"]
