"""The command lines of `ssd`."""

from dataclasses import dataclass
from pathlib import Path

from paddlecrew_trainer.listing import FRACTION, Listing, option
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES

_FILE = {"type": Path, "metavar": "FILE"}


@dataclass(frozen=True)
class Options:
    size: str = option("300", "SSD300 with MobileNet, or a detector that a CPU trains in minutes", choices=list(SIZES))
    train_annotations: Path | None = option(None, "the JSON to train on, under --data; found by its name", **_FILE)
    held_out_annotations: Path | None = option(None, "the JSON to test on, under --data; found by its name", **_FILE)


@dataclass(frozen=True)
class DrawingOptions:
    output: Path = option(Path("detections"), "the folder for the drawn copies", type=Path, metavar="DIR")
    threshold: float = option(0.4, "the lowest score to show", type=FRACTION)


LISTING = Listing(
    summary="detect objects in images with SSD",
    factory=f"{__package__}.recipe:Ssd",
    data="a folder of images and COCO annotations, such as annotations/instances_train2017.json and train2017/",
    passes=4,
    batch_size=32,
    learning_rate=0.05,
    optimizer="momentum",
    schedule="cosine",
    warmup_passes=0.5,
    weight_decay=1e-4,
    clip_norm=5.0,
    loaders=2,
    options=Options,
    free_options=("train_annotations", "held_out_annotations"),
    aliases={"--lr": "--learning-rate", "--pretrained": "--start-from", "--pretrained-passes": "--start-passes"},
    prepare=f"{__package__}.data.records:open_records",
    predictor=f"{__package__}.predict:draw_detections",
    predict_inputs="image files",
    predict_options=DrawingOptions,
)
