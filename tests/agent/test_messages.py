import json

from paddlecrew.protocol.messages import Orders, Peer


def test_orders_from_a_newer_operator_are_understood():
    orders = Orders("run", 2, trainers=[Peer(0, "a", [1])])
    newer = json.loads(orders.encoded)
    newer["novelty"] = newer["trainers"][0]["novelty"] = 1
    assert Orders.decode(json.dumps(newer).encode()) == orders
