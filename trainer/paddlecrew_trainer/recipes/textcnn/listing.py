"""The options of `textcnn`."""

from dataclasses import dataclass
from pathlib import Path

from paddlecrew_trainer.listing import COUNT, FRACTION, WHOLE, Listing, option


@dataclass(frozen=True)
class Options:
    held_out: Path | None = option(
        None, "the rows to test on; else what is named test* in --data, else 1 row in 20", type=Path, metavar="PATH"
    )
    words: Path | None = option(None, "a dictionary, an entry a line; else it is built", type=Path, metavar="FILE")
    topics: Path | None = option(None, "the same for the topics", type=Path, metavar="FILE")
    labels: Path | None = option(None, "the same for the labels", type=Path, metavar="FILE")
    min_count: int = option(10, "a word seen fewer times becomes <UNK>", type=COUNT)
    threshold: float = option(0.5, "the probability above which a label counts as given, for F1", type=FRACTION)


@dataclass(frozen=True)
class TaggingOptions:
    threshold: float = option(0.5, "give the labels with a probability above this", type=FRACTION)
    top: int = option(0, "give this many of the likeliest labels instead", type=WHOLE)


LISTING = Listing(
    summary="tag titles with any number of labels, by convolutions over a sparse embedding",
    factory="paddlecrew_trainer.recipes.textcnn.recipe:TextCnn",
    data="a file, or a folder of files, with tab-separated rows: three titles, a topic, and labels",
    passes=4,
    batch_size=128,
    learning_rate=1e-3,
    schedule="cosine",
    weight_decay=8e-4,
    options=Options,
    free_options=("held_out", "words", "topics", "labels", "min_count", "threshold"),
    prepare="paddlecrew_trainer.recipes.textcnn.corpus:open_corpus",
    predictor="paddlecrew_trainer.recipes.textcnn.recipe:tag",
    predict_inputs="files or folders of rows as for training, with or without the labels",
    predict_options=TaggingOptions,
)
