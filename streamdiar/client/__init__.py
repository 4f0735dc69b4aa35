"""The subscriber and the control client. Importing this needs only pyzmq and msgpack."""

from streamdiar.client.connection import ClientError, EndpointError, Refused, Unreachable
from streamdiar.client.control import Control
from streamdiar.client.cursor_file import load_cursors, save_cursors
from streamdiar.client.reader import EventReader
from streamdiar.client.subscriber import Subscriber

__all__ = [
    "ClientError",
    "Control",
    "EndpointError",
    "EventReader",
    "Refused",
    "Subscriber",
    "Unreachable",
    "load_cursors",
    "save_cursors",
]
