import json
import time

import pytest

from tests.agent.harness import program, until
from tests.agent.probe.programs import attempt, reasons, training

pytestmark = pytest.mark.slow


def test_steps_are_counted_once_however_optimizers_are_combined(start):
    source = """
        from paddlecrew_probe.training.steps import steps
        def counted(work):
            before = steps.step
            work()
            print("counted", steps.step - before)
        class Own(paddle.optimizer.SGD):
            def step(self):
                super().step()
        def new(kind=paddle.optimizer.SGD):
            return kind(parameters=model.parameters())
        second, third, own, ahead = new(), new(), new(Own), paddle.incubate.LookAhead(new())
        counted(lambda: [(step(), step(1, second)) for _ in range(3)])
        counted(lambda: step(4, own))
        counted(lambda: [third.minimize(model(paddle.ones([1, 2])).sum()) for _ in range(2)])
        step(2, ahead)
        counted(lambda: step(5, ahead))
        counted(paddle.utils.run_check)
        paddle.enable_static()
        loss = paddle.static.nn.fc(paddle.static.data("x", [1, 2]), 1).mean()
        counted(lambda: paddle.optimizer.SGD().minimize(loss))
        executor, feed = paddle.static.Executor(), {"x": __import__("numpy").ones([1, 2], "float32")}
        counted(lambda: executor.run(paddle.static.default_startup_program()))
        counted(lambda: [executor.run(feed=feed, fetch_list=[loss]) for _ in range(6)])
    """
    pod = start(training(source))
    rank = attempt(pod)
    counts = [int(line.split()[1]) for line in pod.log().splitlines() if line.startswith(b"counted")]
    assert (counts, rank["state"], reasons(rank)) == ([3, 4, 2, 5, 0, 0, 0, 6], "succeeded", [])


def test_a_loop_shows_its_step_its_rates_and_what_it_prints_or_gives_to_tensorboard(start):
    source = """
        import tensorboardX
        writer = tensorboardX.SummaryWriter(str(out / "board"))
        data = [[1.0, 2.0]] * 40
        for epoch in (1, 2):
            for at, _ in enumerate(paddle.io.DataLoader(data, batch_size=4, num_workers=epoch - 1), 1):
                step()
                print(f"Epoch {epoch}/3, batch {at}/10, loss: {1 / at:.4f}")
                time.sleep(0.03)
            writer.add_scalar("val/accuracy", 0.25 * epoch, epoch)
        wait_for("go")
    """
    pod = start(training(source)).run()
    until(lambda: (pod.report["ranks"][0]["progress"] or {}).get("metrics", {}).get("eval_accuracy") == 0.5)
    progress = pod.report["ranks"][0]["progress"]
    assert [progress[name] for name in ("step", "steps", "pass_", "passes")] == [20, 30, 2, 3]
    assert progress["metrics"] == {"loss": 0.1, "eval_accuracy": 0.5} and progress["seconds_left"] is not None
    assert progress["samples_per_second"] == pytest.approx(4 * progress["steps_per_second"])
    (pod.output / "go").touch()
    assert pod.ended()["state"] == "succeeded"


def test_the_weights_and_random_numbers_are_the_same_with_the_probe_off_which_then_tells_nothing(start, tmp_path):
    source = """
        import random, numpy
        random.seed(1), numpy.random.seed(1)
        data = paddle.io.TensorDataset([paddle.randn([20, 2])])
        for batch, in paddle.io.DataLoader(data, batch_size=2, shuffle=True):
            paddle.nn.functional.dropout(model(batch)).sum().backward()
            optimizer.step()
            paddle.save(model.state_dict(), str(out / "model.pdparams"))
        print("step 10, loss: 0.12345", random.random(), numpy.random.rand(), (out / "model.pdparams").read_bytes())
    """
    pods = []
    for probe in "10":
        pods.append(start(training(source), folder=tmp_path / probe, env={"PADDLECREW_PROBE": probe}).run())
    on, off = (pod.ended() for pod in pods)
    assert pods[0].log() == pods[1].log()
    assert (on["progress"]["step"], off["progress"]) == (10, None)
    assert [(pod.output / ".paddlecrew/trainer-0").exists() for pod in pods] == [True, False]


def test_a_silent_evaluation_is_a_sign_of_life_and_spinning_or_polling_is_none(start):
    source = """
        import threading
        def until_told(name, work):
            flag = []
            threading.Thread(target=lambda: (wait_for(name), flag.append(1)), daemon=True).start()
            while not flag:
                work and work()
        step()
        until_told("evaluated", lambda: model(paddle.ones([64, 2])))
        until_told("spun", None)
        wait_for("never")
    """
    pod = start(training(source)).run()

    def quiet_for():
        return time.monotonic() - pod.report["ranks"][0]["active_at"]

    until(lambda: pod.report["ranks"][0]["progress"])
    stepped_at = time.monotonic()
    until(lambda: pod.report["ranks"][0]["active_at"] > stepped_at + 1.5)
    (pod.output / "evaluated").touch()
    until(lambda: quiet_for() > 3)
    (pod.output / "spun").touch()
    until(lambda: quiet_for() > 6)


def test_the_probe_stands_back_from_a_version_that_it_does_not_know(start, tmp_path):
    package = tmp_path / "data/paddle"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("__version__ = '9.1.0'\ndef save(): pass")
    command = program("import paddle; assert not hasattr(paddle.save, '__wrapped__')")
    rank = attempt(start(command, working_dir="."))
    assert (rank["state"], reasons(rank)) == ("succeeded", ["UnknownVersion"])
    assert "paddle 9.1.0" in json.dumps(rank["warnings"])


def test_only_saves_that_hold_the_training_up_are_timed(start):
    source = """
        import io, threading, paddlecrew_state
        class Large:
            def __reduce__(self):
                time.sleep(0.2)
                return int, ()
        def save(target):
            paddle.save({"rest": Large()}, target)
        save(str(out / "before"))
        step()
        wait_for("go")
        save(io.BytesIO())
        beside = threading.Thread(target=save, args=(str(out / "beside"),))
        beside.start()
        beside.join()
        began = time.monotonic()
        save(str(out / "model"))
        (out / "took").write_text(str(time.monotonic() - began))
        wait_for("seen")
        paddlecrew_state.State(model=model).close()
    """
    pod = start(training(source)).run()
    until(lambda: pod.report["ranks"][0]["work"])
    (pod.output / "go").touch()
    until(lambda: pod.report["ranks"][0]["work"]["saving"])
    work = pod.report["ranks"][0]["work"]
    (pod.output / "seen").touch()
    assert pod.ended()["work"]["saving"] > work["saving"]
    assert work["first_step"] == 1 and 0.2 <= work["saving"] <= float(pod.wrote("took"))
    assert work["latest_at"] - work["first_at"] >= 0.6


def test_a_rank_may_tell_of_a_save_that_no_probe_sees(start):
    work = attempt(start(program("report(step=7); report(save={'seconds': 2.5})")))["work"]
    assert (work["first_step"], work["saving"]) == (7, pytest.approx(2.5))


def test_only_the_loaders_that_hold_the_steps_up_are_timed(start):
    source = """
        import threading
        from paddlecrew_probe.channel import LOADED
        from paddlecrew_probe.patching import counters
        from paddlecrew_probe.training import steps as module
        clock, loaders = [1], []
        module.monotonic_ns = lambda: clock[0]
        def loader(cost):
            loaders.append(paddle.io.DataLoader([[1.0]] * 9))
            batches = iter(loaders[-1])
            def costly(_):
                clock[0] += cost
            return lambda: module.steps.draw(costly, batches)
        first, second, held_out, ahead = loader(1), loader(10), loader(100), loader(1000)
        for number in range(5):
            first(), second()
            if number == 3:
                held_out()
            (thread := threading.Thread(target=ahead)).start(), thread.join()
            step()
        print("loaded", counters.values[LOADED])
    """
    pod = start(training(source))
    assert attempt(pod)["state"] == "succeeded" and b"loaded 33" in pod.log().splitlines()
