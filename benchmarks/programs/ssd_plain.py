"""The same detector, augmentation, loss and optimizer as `ssd`, in a plain loop over paddle.io.DataLoader."""

import sys
from pathlib import Path

import numpy as np
import paddle
from PIL import Image

from paddlecrew_trainer.recipes.ssd.data.augmentation import augment
from paddlecrew_trainer.recipes.ssd.data.coco import read_coco
from paddlecrew_trainer.recipes.ssd.listing import LISTING
from paddlecrew_trainer.recipes.ssd.model.boxes import from_coco
from paddlecrew_trainer.recipes.ssd.model.loss import multibox_losses
from paddlecrew_trainer.recipes.ssd.model.network import Detector
from paddlecrew_trainer.recipes.ssd.model.priors import Objects, match, prior_boxes
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES

data, size, batch_size = Path(sys.argv[1]), SIZES[sys.argv[2]], int(sys.argv[3])
coco, priors = read_coco(data / "annotations/instances_train.json"), prior_boxes(size)
by_image = np.split(coco.annotations, np.searchsorted(coco.annotations["image"], range(1, len(coco.images))))
random = np.random.default_rng(0)


class Scenes(paddle.io.Dataset):
    def __len__(self):
        return len(coco.images)

    def __getitem__(self, index):
        image, annotations = Image.open(data / "train" / coco.images[index].file_name).convert("RGB"), by_image[index]
        boxes = from_coco(annotations["bbox"]) / np.tile(image.size, 2)
        view, objects = augment(image, Objects(boxes, annotations["class"], annotations["crowd"]), size, random)
        return np.asarray(view, np.float32).transpose(2, 0, 1) / 127.5 - 1, *match(priors, objects)


model = Detector(size, len(coco.categories))
optimizer = paddle.optimizer.Momentum(
    LISTING.learning_rate,
    LISTING.momentum,
    model.parameters(),
    weight_decay=LISTING.weight_decay,
    grad_clip=paddle.nn.ClipGradByGlobalNorm(LISTING.clip_norm),
)
loader = paddle.io.DataLoader(Scenes(), batch_size=batch_size, shuffle=True, num_workers=LISTING.loaders)
for step, (images, offsets, labels) in enumerate(loader, 1):
    loss = multibox_losses(model.predict(images), offsets, labels).sum() / (labels > 0).astype("float32").sum()
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    print(f"step {step}/{len(loader)}: loss {float(loss):.4g}", flush=True)
