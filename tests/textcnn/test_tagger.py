import json

import numpy as np
import pytest

from paddlecrew_trainer.cli import predict

pytestmark = pytest.mark.slow


def test_the_convolutions_are_those_of_each_row_alone_whatever_the_padding():
    import paddle

    from paddlecrew_trainer.engines.base import local_embedding
    from paddlecrew_trainer.recipes.textcnn.model import Tagger

    paddle.seed(1)
    model = Tagger(local_embedding, 9, 2, 3)
    model.eval()
    titles = np.array([[1, 2, 3, 4, 5, 6], [0, 0, 0, 0, 0, 0], [7, 0, 0, 0, 0, 0], [8, 9, 0, 0, 0, 0]])
    for title, found in zip(titles, model.first(model.look_up(paddle.to_tensor(titles))).numpy(), strict=True):
        vectors, expected = model.words.weight.numpy()[title[title > 0]], []
        for window, layer in zip((3, 4, 5), model.first.filters, strict=True):
            padded = np.pad(vectors, [(window // 2, window), (0, 0)])
            outputs = [padded[at : at + window].ravel() @ layer.weight.numpy() for at in range(len(vectors))]
            expected += [np.tanh(outputs + layer.bias.numpy()).max(axis=0)] if outputs else []
        expected = np.concatenate([*expected, vectors.mean(axis=0)]) if len(vectors) else 0
        np.testing.assert_allclose(found, expected, atol=1e-6)

    def logits(titles):
        return model(*[paddle.to_tensor(titles)] * 3, paddle.ones([len(titles)], "int64")).numpy()

    for margins in ((0, 5), (5, 0)):
        np.testing.assert_array_equal(logits(titles), logits(np.pad(titles, [(0, 0), margins])))
    np.testing.assert_allclose(logits(titles[2:3, :1]), logits(titles)[2:3], atol=1e-5)


def write_rows(folder, labels):
    folder.mkdir()
    rows = f"猫 sleeps\t\t\thome\t{labels[0]}\n\tdog runs\t\t\t{labels[1]} {labels[2]}\n"
    (folder / "train.tsv").write_text(rows * 10)
    (folder / "test.tsv").write_text(rows)
    return folder


def test_a_model_tags_new_rows_and_goes_on_with_its_dictionaries_or_other_labels(train, tmp_path, capsys):
    data = write_rows(tmp_path / "first", ["猫", "dog", "quick"])
    first = train("textcnn", "--batch-size", 4, "--passes", 3, data=data)
    (tmp_path / "new.tsv").write_text("猫 sleeps\t\t\thome\n\n\tdog runs\tunheard\t\n")
    capsys.readouterr()
    assert predict.main(["textcnn", "--model", str(first.output), "--top", "1", str(tmp_path / "new.tsv")]) == 0
    cat, dog = map(json.loads, capsys.readouterr().out.splitlines())
    assert (list(cat["labels"]), dog["line"]) == (["猫"], 3)
    assert set(dog["labels"]) < {"dog", "quick"}

    other = write_rows(tmp_path / "other", "abc")
    assert train("textcnn", "--batch-size", 4, data=other).error["reason"] == "CheckpointMismatch"
    (tmp_path / "labels").write_text("a\nb\n")
    start = ("--start-from", first.output, "--labels", tmp_path / "labels", "--min-count", 99, "--learning-rate", 1e-20)
    second = train("textcnn", "--passes", 1, *start, data=other, output="second")
    np.testing.assert_array_equal(second.weights["words.weight"], first.weights["words.weight"])
    assert second.weights["labels.bias"].tolist() == [-4, -4]
