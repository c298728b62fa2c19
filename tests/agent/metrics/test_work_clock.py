from paddlecrew.agent.metrics.work_clock import WorkClock
from paddlecrew.agent.process.probe_reader import StepCount
from paddlecrew.protocol.messages import RankProgress, Work


def test_the_probe_dates_a_step_and_a_line_is_dated_when_it_is_read():
    clock = WorkClock()
    clock.see_progress(None, RankProgress(step=0, steps=90), now=1)
    assert clock.work is None
    clock.see_step(4.4)
    for now in (5, 6):
        clock.see_progress(StepCount(31, 4.5, 0, 0), RankProgress(step=31), now)
    assert clock.work == Work(31, 4.4, 4.5)
    clock.see_progress(StepCount(31, 4.5, 0, 0), RankProgress(step=40), now=7)
    assert clock.work == Work(31, 4.4, 7)


def test_saves_that_overlap_count_once():
    clock = WorkClock()
    clock.see_progress(None, RankProgress(step=1), now=3)
    for began, ended in ((3, 4), (10, 13), (11, 14), (11, 12)):
        clock.see_save(began, ended)
    assert clock.work == Work(1, 3, 14, saving=5)
