"""Run in a trainer image: every recipe finds its libraries, and they fit the image's NumPy."""

import importlib
import pkgutil

import paddlecrew_trainer
from paddlecrew_trainer.cli.paddle_import import import_with_paddle

import_with_paddle("paddlecrew_trainer.training.run:train")
for module in pkgutil.walk_packages(paddlecrew_trainer.__path__, "paddlecrew_trainer."):
    importlib.import_module(module.name)
# The trainer imports these only when it needs them.
for name in ("tensorboardX", "threadpoolctl"):
    importlib.import_module(name)
