from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew.protocol import curves
from paddlecrew.protocol.messages import RankProgress
from tests.coordinator.simulation import Simulation


def report(sim, curve, **fields):
    sim.agent("trainer-0").change(0, progress=RankProgress(step=1, curve=curve, **fields))
    return sim.settle().status.progress


def test_the_curve_outlives_a_restart_and_the_repeated_steps_replace_the_lost_ones():
    sim = Simulation().settle()
    assert report(sim, "loss=1:9 2:8 3:7 4:6", seconds_left=1234.5).seconds_left == 1200
    sim.exit("trainer-0", 1)
    assert sim.settle().status.attempt == 1
    assert report(sim, "").curve == "loss=1:9 2:8 3:7 4:6"
    assert report(sim, "loss=3:7.5").curve == "loss=1:9 2:8 3:7.5"


_POINTS = st.lists(st.tuples(st.integers(0, 10**17), st.floats()), max_size=200).map(sorted)
_SKETCHES = st.text() | st.builds(
    lambda name, points: name + "=" + " ".join(f"{step}:{value}" for step, value in points),
    st.sampled_from(["loss", "<" * 900]),
    _POINTS,
)


@settings(max_examples=40)
@given(st.lists(_SKETCHES, max_size=4))
def test_whatever_an_agent_sends_the_curve_stays_small_and_status_comes_to_rest(sketches):
    sim = Simulation().settle()
    for sketch in sketches:
        curve = report(sim, sketch, seconds_left=float("nan")).curve or ""
        assert len(curve) < 2200 and len(curves.decode(curve)[1]) <= curves.SKETCH_POINTS
        assert sim.decide().status.progress.curve == (curve or None)
