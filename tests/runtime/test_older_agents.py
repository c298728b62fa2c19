"""Running jobs keep their agents through an upgrade. These are the messages of version 0.1.0."""

import json
from dataclasses import asdict

from pydantic import TypeAdapter

from paddlecrew.protocol.messages import AUDIENCE, PACE_HEADER, PATH, Envelope, Orders, Pace, Peer

PROGRESS = {"step": 7, "steps": 9, "pass_": 1, "passes": 2, "samples_per_second": 3.5, "metrics": {"loss": 0.5}}
RANK = {
    "state": "failed",
    "active_at": 1.0,
    "listened": True,
    "ended_at": 2.0,
    "exit_code": 3,
    "log_tail": "last words",
    "diagnosis": {"reason": "Own", "message": "why", "retry": False},
    "progress": PROGRESS | {"loss_not_finite": True},
    "stack": "",
    "leftover": "sleep",
}
REPORT = {"address": "10.0.0.1", "attempt": 2, "ports": [20001], "ranks": [RANK], "state": "halted", "leaving_at": 4.0}
ENVELOPE = {"report": REPORT, "sequence": 5, "clock": 6.0, "following": "run 2 False", "hold": 20.0}


def holds(whole, part):
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    return all(map(holds, whole, part)) and len(whole) == len(part) if isinstance(part, list) else whole == part


def test_an_older_agents_report_is_read_whole():
    assert holds(asdict(TypeAdapter(Envelope).validate_json(json.dumps(ENVELOPE))), ENVELOPE)
    assert (PATH, AUDIENCE) == ("/v1/report", "paddlecrew.io/agent")


def test_orders_keep_what_an_older_agent_reads():
    peer = {"index": 0, "address": "10.0.0.1", "ports": [20001]}
    known = {"action": "run", "attempt": 2, "pservers": [], "hurry": False, "stacks": False, "succeeded": False}
    orders = Orders(**known, trainers=[Peer(**peer)])
    assert holds(json.loads(orders.encoded), known | {"trainers": [peer], "result": None})
    assert orders.key == ENVELOPE["following"]
    assert (PACE_HEADER, Pace(10, 1, 2).encode().split()[:3]) == ("Paddlecrew-Pace", ["10.0", "1.0", "2"])
