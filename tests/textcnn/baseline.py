"""TF-IDF with logistic regression on the same rows: `python -m tests.textcnn.baseline FOLDER [C ...]`."""

import sys
from itertools import pairwise
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer

from paddlecrew_trainer.recipes.textcnn.rows import read_rows

# The best of 3, 10 and 30 on a ninth of the training rows.
INVERSE_PENALTY = 10


def words_and_pairs(row):
    return [term for title in row.titles for term in (*title, *map(" ".join, pairwise(title)))]


def f1_scores(folder, inverse_penalty=INVERSE_PENALTY):
    """Micro and macro F1 on test.tsv, after learning from train.tsv."""
    training, held_out = (list(read_rows(folder / name)) for name in ("train.tsv", "test.tsv"))
    labels = MultiLabelBinarizer().fit(row.labels for row in training + held_out)
    features = make_union(
        TfidfVectorizer(analyzer=words_and_pairs, min_df=2, sublinear_tf=True),
        TfidfVectorizer(analyzer=lambda row: [row.topic]),
    )
    model = make_pipeline(features, OneVsRestClassifier(LogisticRegression(C=inverse_penalty, solver="liblinear")))
    model.fit(training, labels.transform(row.labels for row in training))
    truth, given = labels.transform(row.labels for row in held_out), model.predict(held_out)
    return {
        f"{mean}_f1": f1_score(truth, given, average=mean, zero_division=float("nan")) for mean in ("micro", "macro")
    }


if __name__ == "__main__":
    for value in map(float, sys.argv[2:] or [INVERSE_PENALTY]):
        print(f"C {value:g}:", f1_scores(Path(sys.argv[1]), value))
