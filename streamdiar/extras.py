"""What to tell someone who lacks an optional part."""

import shlex
import sys


def missing_extra(extra: str) -> str:
    """The command adds to the streamdiar that is installed, wherever that came from."""
    command = shlex.join([sys.executable, "-m", "pip", "install", f"streamdiar[{extra}]"])
    return f"this needs the {extra} extra; run: {command}"
