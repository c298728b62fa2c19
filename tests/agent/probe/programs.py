"""Small programs on real Paddle, each run by a real agent."""

import textwrap

from tests.agent.harness import program, until

_PRELUDE = """
import warnings; warnings.simplefilter("ignore")
import paddle
paddle.seed(1)
model = paddle.nn.Linear(2, 1)
optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
def step(times=1, optimizer=optimizer):
    for _ in range(times):
        model(paddle.ones([1, 2])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
def die():
    os.kill(os.getpid(), signal.SIGKILL)
class Fatal:
    def __reduce__(self):
        die()
"""


def training(source):
    """With `model`, `optimizer`, `step`, `die`, and `Fatal`, which kills the process that pickles it."""
    return program(_PRELUDE + textwrap.dedent(source))


def attempt(pod, number=0):
    """Runs it to its end, and returns the rank's report."""
    rank = pod.run(number).ended()
    pod.order("stop", number)
    until(lambda: pod.report["state"] == "halted")
    print(pod.log().decode(errors="replace")[-3000:])
    return rank


def reasons(rank):
    return [warning["reason"] for warning in rank["warnings"]]
