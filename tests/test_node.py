"""The example in another language, which shows that the protocol's page is enough."""

import json
import shutil
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

from processes import background, wait_for
from publisher import Publisher, by_stream

from streamdiar.events import from_wire
from streamdiar.store.journal import Journal

EXAMPLE = Path(__file__).parents[1] / "examples" / "node"


def test_the_node_subscriber_misses_nothing(require, socket_folder):
    ready = shutil.which("node") and (EXAMPLE / "node_modules").is_dir()
    require(ready, "needs Node, and `npm install` in examples/node")
    heard = []

    def next_ones(count):
        wait_for(lambda: daemon.beat() or len(heard) >= count)
        return [heard.pop(0) for _ in range(count)]

    with Publisher(socket_folder) as daemon:
        early = daemon.send(6000) + daemon.send(2, "b.1")
        arguments = ["node", EXAMPLE / "subscriber.js", daemon.events]
        with background(arguments, stdout=subprocess.PIPE) as node:
            events = (from_wire(json.loads(line)) for line in node.stdout)
            reader = threading.Thread(target=heard.extend, args=[events])
            reader.start()
            try:
                assert by_stream(next_ones(len(early))) == early

                around_a_restart = daemon.send(2) + daemon.send(2, publish=False)
                daemon.stop()
                around_a_restart += daemon.start().send(2)
                assert next_ones(6) == around_a_restart

                daemon.stop()
                daemon.journal = Journal(daemon.folder)
                lost = daemon.send(5, publish=False)
                daemon.trim(1)
                daemon.journal.close()
                daemon.start()
                (snapshot,) = next_ones(1)
                assert (snapshot.type, snapshot.seq) == ("snapshot", lost[-1].seq)

                daemon.stop()
                daemon.lose_state()
                fresh = daemon.start().send(2, publish=False) + daemon.send(1)
                assert next_ones(3) == fresh

                # An event of a journal that was lost before the subscriber could ask about it.
                daemon.sockets.publish(replace(fresh[-1], run="lost"))
                assert daemon.send(1) == next_ones(1)

                daemon.fill_disk()
                daemon.send(1, publish=False)
                assert daemon.send(2) == next_ones(2)
            finally:
                node.kill()
                reader.join()
    assert heard == []
