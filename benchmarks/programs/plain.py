"""A recipe's own model, batches, loss and optimizer in a plain loop over paddle.io.DataLoader.

Takes the number of loader processes, `tuned` or `as-is`, and then the arguments of paddlecrew-train. Two steps stand
for the first pass, which is not timed.
"""

import pkgutil
import sys

from paddlecrew_trainer.training.cpu_tuning import tune_process

if sys.argv[2] == "tuned":
    tune_process()

import numpy as np
import paddle

from paddlecrew_trainer.cli.options import parse_settings
from paddlecrew_trainer.engines.base import local_embedding
from paddlecrew_trainer.recipes import RECIPES

settings = parse_settings(sys.argv[3:], {}, RECIPES)
recipe = pkgutil.resolve_name(RECIPES[settings.recipe].factory)(*settings.recipe_arguments)
random = np.random.default_rng(0)
order = recipe.order(2, random)
batches = np.split(order, range(settings.batch_size, len(order), settings.batch_size))
batches = batches[:2] + batches


class Batches(paddle.io.Dataset):
    def __len__(self):
        return len(batches)

    def __getitem__(self, index):
        batch = recipe.training_batch(batches[index], random)
        return list(batch.inputs), list(batch.targets)


model = recipe.model(local_embedding)
optimizer = paddle.optimizer.Adam(
    settings.learning_rate,
    parameters=model.parameters(),
    weight_decay=settings.weight_decay or None,
    grad_clip=paddle.nn.ClipGradByGlobalNorm(settings.clip_norm) if settings.clip_norm else None,
)
print(f"{len(order)} samples to train on")
loader = paddle.io.DataLoader(Batches(), batch_size=None, num_workers=int(sys.argv[1]))
for step, (inputs, targets) in enumerate(loader, 1):
    loss = recipe.losses(model(*inputs), *targets).sum() / len(inputs[0])
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    print(f"pass {1 + (step > 2)}/2, step {step}/{len(batches)}: loss {float(loss):.4g}", flush=True)
