"""A spare's agent, and the nodes that it watches."""

import json
import os
import socket
from contextlib import ExitStack
from pathlib import Path

from paddlecrew.agent.environment.network import KNOCK_PORT
from paddlecrew.agent.probe.paths import private_folder
from paddlecrew.protocol.messages import Peer
from tests.agent.harness import until
from tests.agent.test_starting import DUMP, variables
from tests.knocks import drop_knocks


def test_only_a_node_that_has_answered_and_then_stops_is_reported_until_it_answers_again(start):
    well, dying, behind_a_firewall = (f"127.0.{200 + at}.{os.getpid() % 250 + 1}" for at in range(3))
    pod = start(["true"])
    with ExitStack() as firewall:
        drop_knocks(behind_a_firewall, firewall)
        with ExitStack() as stack:
            listener = stack.enter_context(socket.create_server((dying, KNOCK_PORT)))
            pod.order("hold", watch=[well, dying, behind_a_firewall])
            listener.accept()[0].close()
        with ExitStack() as death:
            drop_knocks(dying, death)
            assert until(lambda: pod.report and pod.report["out_of_reach"]) == [dying]
        until(lambda: pod.report["out_of_reach"] == [])


def test_a_spare_takes_the_ranks_at_its_position_whatever_its_index(start):
    pod = start(DUMP, processes=2)
    pod.order("run", trainers=[Peer(5, "127.0.0.5", [7, 8, 9]), pod.ready()])
    until(lambda: pod.report["ranks"])
    assert variables(pod, 1, "trainer-3")["PADDLE_MASTER"] == "127.0.0.5:9"


def test_a_spare_that_arrives_late_leaves_the_links_to_the_results_alone(start):
    pod = start(["true"])
    pod.ready()
    note, link = Path(private_folder(str(pod.output)), "working-folder.json"), pod.output / "model"
    note.parent.mkdir(exist_ok=True)
    note.write_text(json.dumps({"links": {"model": "../model"}}))
    link.symlink_to("../model")
    pod.order("hold", 1, watch=[])
    until(lambda: pod.report["attempt"] == 1)
    assert link.is_symlink()
    pod.ready(2)
    assert not link.is_symlink()
