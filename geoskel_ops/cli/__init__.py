"""The `geoskel` command."""

import argparse
from collections.abc import Sequence

from geoskel_ops.cli import evaluate, info
from geoskel_ops.cli.endings import exit_status

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand and returns the exit status."""
    return exit_status("geoskel", lambda: _run(argv))


def _run(argv: Sequence[str] | None) -> None:
    parser = argparse.ArgumentParser(prog="geoskel", description="Tools that come with geoskel_ops.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in (("evaluate", evaluate), ("info", info)):
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.configure(subparser)
    arguments = parser.parse_args(argv)
    print(arguments.run(arguments))
