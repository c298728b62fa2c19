"""The recipes that `paddlecrew-train` offers. They are named here as text, so that listing them imports no Paddle."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Listing:
    summary: str
    factory: str
    """`module:name` of a callable that takes the path given as `--data` and returns a Recipe."""
    data: str
    """What `--data` must name."""
    passes: int
    batch_size: int
    learning_rate: float


RECIPES = {
    "mnist": Listing(
        summary="classify 28x28 grey images into ten classes with a small convolutional network",
        factory="paddlecrew_trainer.recipes.mnist:Mnist",
        data="a folder with MNIST's four IDX files, plain or gzipped",
        passes=12,
        batch_size=256,
        learning_rate=0.002,
    ),
}
