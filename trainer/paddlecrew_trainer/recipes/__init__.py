"""The recipes that `paddlecrew-train` and `paddlecrew-predict` offer. Nothing that is imported here imports Paddle."""

from paddlecrew_trainer.listing import Listing
from paddlecrew_trainer.recipes.deepspeech2.listing import LISTING as DEEPSPEECH2
from paddlecrew_trainer.recipes.ssd.listing import LISTING as SSD
from paddlecrew_trainer.recipes.textcnn.listing import LISTING as TEXTCNN

__all__ = ["RECIPES", "Listing"]

RECIPES = {
    "mnist": Listing(
        summary="classify 28x28 grey images into ten classes with a small convolutional network",
        factory="paddlecrew_trainer.recipes.mnist.recipe:Mnist",
        data="a folder with MNIST's four IDX files, plain or gzipped",
        passes=12,
        batch_size=256,
        learning_rate=0.002,
        predictor="paddlecrew_trainer.recipes.mnist.recipe:classify",
        predict_inputs="IDX files of images, plain or gzipped",
    ),
    "deepspeech2": DEEPSPEECH2,
    "ssd": SSD,
    "textcnn": TEXTCNN,
}
