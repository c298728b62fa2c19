import gzip

import numpy as np
import pytest

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.mnist.dataset import encode_idx, read_digits


def write(folder, name="train-{}-idx{}-ubyte", shape=(2, 28, 28), labels=(3, 9)):
    for kind, array in (("images", np.ones(shape, np.uint8)), ("labels", np.array(labels, np.uint8))):
        path = folder / name.format(kind, array.ndim, kind, array.ndim)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(encode_idx(array)) if name.endswith(".gz") else encode_idx(array))


@pytest.mark.parametrize(
    "name",
    [
        "train-{}-idx{}-ubyte",
        "train-{}.idx{}-ubyte",
        "train-{}-idx{}-ubyte.gz",
        "Train-{}-IDX{}-ubyte",
        "train-{}.idx{}-ubyte.gz",
        "train-{}-idx{}-ubyte/train-{}.idx{}-ubyte",
    ],
)
def test_finds_files_under_the_names_that_downloads_have(tmp_path, name):
    write(tmp_path, name)
    assert read_digits(tmp_path, "train").labels.tolist() == [3, 9]


@pytest.mark.parametrize(
    ("flaw", "complaint"),
    [
        ({"labels": [1, 2, 3]}, "holds 2 images, but .*train-labels-idx1-ubyte holds 3 labels"),
        ({"labels": [1, 26]}, "holds the label 26"),
        ({"shape": (2, 32, 32)}, "images of 32x32"),
        ({"name": "test-{}-idx{}-ubyte"}, "has no train-images-idx3-ubyte, plain or .gz; it holds test-images"),
    ],
)
def test_files_that_do_not_fit_are_refused(tmp_path, flaw, complaint):
    write(tmp_path, **flaw)
    with pytest.raises(TrainerError, match=complaint):
        read_digits(tmp_path, "train")


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(TrainerError, match=r"cannot open the folder .*absent: No such file"):
        read_digits(tmp_path / "absent", "train")


def test_the_bundled_digits_are_split_evenly_and_share_no_image(digits):
    training, held_out = read_digits(digits, "train"), read_digits(digits, "t10k")
    assert np.bincount(training.labels).tolist() == [400] * 10
    assert np.bincount(held_out.labels).tolist() == [100] * 10
    assert not {image.tobytes() for image in training.images} & {image.tobytes() for image in held_out.images}
