from dataclasses import replace

import pytest

from paddlecrew.coordinator.types import Npus
from tests.coordinator.simulation import Simulation


@pytest.mark.parametrize(
    ("processes", "has_table", "outcome"),
    [(2, False, ("Running", "")), (1, False, ("Failed", "InvalidSpec")), (4, True, ("Running", ""))],
)
def test_the_generated_table_needs_one_rank_for_each_device(processes, has_table, outcome):
    class Ascend(Simulation):
        def hear(self, name):
            self.change_worker(name, npus=Npus("server", (("0", "a"), ("1", "b"))))
            if agent := self.agents.get(name):
                agent.report = replace(agent.report, has_rank_table=has_table)
            super().hear(name)

    status = Ascend(framework="mindspore", trainer={"gpu": 2, "processes": processes}).settle().status
    assert (status.phase, status.reason) == outcome
