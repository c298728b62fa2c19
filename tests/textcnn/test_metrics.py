import numpy as np
import pytest

from paddlecrew_trainer.recipes.textcnn.metrics import count, summarise


def test_f1_over_batches_is_that_of_scikit_learn():
    from sklearn.metrics import f1_score

    random = np.random.default_rng(0)
    probabilities, truth = random.random((50, 7)), random.random((50, 7)) < 0.3
    parts = [count(probabilities[part], np.pad(truth[part], [(0, 0), (0, 1)]), 0.6) for part in np.s_[:20, 20:]]
    for mean in ("micro", "macro"):
        assert summarise(parts)[f"{mean}_f1"] == pytest.approx(f1_score(truth, probabilities > 0.6, average=mean))


def test_precision_counts_the_likeliest_and_a_label_that_the_model_lacks_is_missed():
    figures = summarise([count(np.array([[0.9, 0.1, 0.2, 0.3]]), np.array([[1, 1, 0, 0, 1]]), 0.5)])
    assert [figures[f"precision_at_{top}"] for top in (1, 3, 5)] == [1, 1 / 3, 2 / 5]
    assert (figures["micro_f1"], figures["macro_f1"]) == (2 / 4, 1 / 2)
