"""The `geoskel` command."""

import argparse
import sys
from collections.abc import Sequence

from geoskel_ops.cli import evaluate, info

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand and returns the exit status."""
    parser = argparse.ArgumentParser(prog="geoskel", description="Tools that come with geoskel_ops.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in (("evaluate", evaluate), ("info", info)):
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.configure(subparser)
    arguments = parser.parse_args(argv)
    try:
        print(arguments.run(arguments))
    except (ValueError, OSError, MemoryError) as error:
        reason = "out of memory" if isinstance(error, MemoryError) else error
        print(f"geoskel {arguments.command}: error: {reason}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
