"""Show which native libraries are installed and in use."""

import argparse

from geoskel_ops import native


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=lambda _: native.describe())
