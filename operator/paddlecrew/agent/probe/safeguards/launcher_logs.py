"""Paddle's launcher writes its whole environment, secrets and all, into its log folder. So that stays in the pod."""

from __future__ import annotations

import os
import sys
from typing import Any

_MOST_WORKERS = 256


def link_worker_logs(private: str, public: str, workers: int) -> None:
    """Only the output of the workers goes on to the public folder."""
    for name in (f"workerlog.{worker}" for worker in range(workers)):
        os.symlink(os.path.join(public, name), os.path.join(private, name))


def attach_context(module: Any) -> None:
    import tempfile

    usual, scratch = module.Context.set_env_in_args, os.path.dirname(os.environ["PADDLECREW_STACK"])

    def set_env_in_args(context: Any) -> None:
        option = context.args.log_dir
        usual(context)
        public = context.args.log_dir
        if os.path.dirname(public) == scratch:
            # The variable is ours, and not the user's.
            named = option and any(word.startswith("--log_dir") for word in sys.argv)
            public = option if named else os.environ["LOG_DIR"]
        public, private = os.path.abspath(public), tempfile.mkdtemp(dir=scratch)
        os.makedirs(public, exist_ok=True)
        link_worker_logs(private, public, _MOST_WORKERS)
        context.args.log_dir = private

    module.Context.set_env_in_args = set_env_in_args


def attach_container(module: Any) -> None:
    """Paddle 2.6 also prints the environment of a worker that has failed, which a script may send to a file."""
    usual = module.Container.__str__
    module.Container.__str__ = lambda container: usual(container).partition("\nenv ")[0]
