"""The commands that concern the daemon itself."""

from streamdiar.service.commands import Command

COMMANDS = {
    "status": Command(lambda station, _: station.status(), quick=True),
    "reload": Command(lambda station, _: station.reload(), changes=True),
}
