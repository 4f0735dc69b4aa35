"""The log of a long-running command: one line a message, on standard error."""

import logging
import os
import sys

from streamdiar.cli.terminal import printable

_SYSLOG_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class _Lines(logging.Formatter):
    def __init__(self, for_journald: bool) -> None:
        super().__init__()
        self._for_journald = for_journald

    def format(self, record: logging.LogRecord) -> str:
        lines = [record.getMessage()]
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        # journald adds the time and the program's name, and reads each line's priority from <N>.
        priority = _SYSLOG_PRIORITIES.get(record.levelno, 7)
        prefix = f"<{priority}>" if self._for_journald else "streamdiar: "
        return "\n".join(prefix + printable(line) for line in lines)


def start_logging() -> None:
    # The variable is inherited, so it only counts if it names the file that we write to.
    stderr = os.fstat(sys.stderr.fileno())
    for_journald = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(for_journald))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
