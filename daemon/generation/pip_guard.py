"""Stands where pip would be in a generation."""

import sys

sys.exit(
    "error: this Python is a generation of an mlstack stack, which pip cannot change\n"
    "hint: add the package as a component in a site catalog (docs/catalog.md), and run "
    "`mlstack install`; pylock.toml in $MLSTACK_PREFIX lists what is installed"
)
