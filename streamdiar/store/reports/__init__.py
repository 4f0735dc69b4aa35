"""Airtime reports. docs/reports.md describes them.

A report is a plain map, the same on the control socket as in JSON. Only `building` reads a state
folder, so whoever gets a report from a daemon can combine and format it.
"""

from typing import Any

Report = dict[str, Any]
Row = dict[str, Any]


class ReportError(ValueError):
    """A report that cannot be made as asked. The message is one line for the user."""
