import json
import subprocess
import sys

import pytest
from PIL import Image

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.data import records
from tests.ssd.datasets import document, records_of, write_dataset

RED, BLUE, GREY = (255, 0, 0), (0, 0, 255), (128, 128, 128)


def colour(records, index=0):
    return records.image(index).getpixel((3, 3))


@pytest.mark.parametrize(("size", "stored"), [("small", (128, 100)), ("300", (200, 100))])
def test_records_hold_each_image_with_its_boxes(tmp_path, size, stored):
    training, _ = records_of(write_dataset(tmp_path), size=size)
    assert (len(training), training.image(0).size) == (3, stored)
    assert colour(training) == pytest.approx(RED, abs=2)
    assert training.objects(0).boxes.tolist() == [[0.1, 0.1, 0.6, 0.6]]
    assert training.objects(1).boxes.shape == (0, 4)
    assert (training.objects(2).classes.tolist(), training.objects(2).crowds.tolist()) == ([2, 1], [False, True])


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("annotations/instances_{}2014.json", "images/{}2014"),
        ("annotations/{}.json", "{}"),
        ("{}.json", "{}"),
        ("{}_set/_annotations.coco.json", "{}_set"),
        ("{}/labels.json", "{}/data"),
    ],
)
def test_common_layouts_are_found_and_their_splits_kept_apart(tmp_path, annotations, images):
    assert [*map(colour, records_of(write_dataset(tmp_path, None, annotations, images)))] == [RED, BLUE]


def test_of_two_candidates_the_user_chooses(tmp_path):
    write_dataset(write_dataset(tmp_path), None, "annotations/instances_{}2014.json", "{}2014")
    with pytest.raises(TrainerError, match=r"train2014.*train2017.*--train-annotations"):
        records_of(tmp_path)
    chosen = "annotations/instances_val2014.json"
    assert colour(records_of(tmp_path, "--train-annotations", chosen, "--held-out-annotations", chosen)[0]) == BLUE


def test_only_a_changed_source_is_converted_again(tmp_path):
    def converted():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/*/[!.]*")}

    records_of(write_dataset(tmp_path))
    first = converted()
    records_of(tmp_path)
    assert first and converted() == first

    Image.new("L", (80, 80), 128).save(tmp_path / "train2017/b.png")
    assert colour(records_of(tmp_path)[0], 2) == GREY
    content = document()
    content["annotations"][1]["image_id"] = 0
    (tmp_path / "annotations/instances_train2017.json").write_text(json.dumps(content))
    assert [len(records_of(tmp_path)[0].annotations(index)) for index in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "cannot read|copy it again"),
        (lambda path: Image.new("RGB", (40, 40)).save(path), r"annotations say \(80, 80\)"),
    ],
)
def test_a_bad_image_is_named_and_leaves_no_records(tmp_path, damage, message):
    damage(write_dataset(tmp_path) / "train2017/b.png")
    with pytest.raises(TrainerError, match=rf"b\.png.*({message})"):
        records_of(tmp_path)
    assert not [*tmp_path.rglob("images.bin")]


def test_every_name_is_found_in_any_letter_case(tmp_path):
    write_dataset(tmp_path, None, "Annotations/Instances_{}.JSON", "Images/{}")
    for old, new in [("Annotations/Instances_train.JSON", "instances_Train.json"), ("Images/val", "VAL")]:
        (tmp_path / old).rename((tmp_path / old).with_name(new))
    (tmp_path / "Images/train/a.png").rename(tmp_path / "Images/train/A.PNG")
    assert [*map(colour, records_of(tmp_path))] == [RED, BLUE]

    Image.new("L", (200, 100), 128).save(tmp_path / "Images/train/a.PNG")
    with pytest.raises(TrainerError, match=r"has A\.PNG and a\.PNG for a\.png"):
        records_of(tmp_path)
    (tmp_path / "Images/train/a.PNG").rename(tmp_path / "Images/train/a.png")
    assert colour(records_of(tmp_path)[0]) == GREY


def test_records_from_before_deep_and_transparent_images_were_read_right_are_not_used(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(records, "_FORMAT", 1)
        earlier.setattr(records, "read_image", lambda _, size: Image.new("RGB", size))
        assert colour(records_of(write_dataset(tmp_path))[0]) == (0, 0, 0)
    assert colour(records_of(tmp_path)[0]) == RED


def test_preparing_needs_no_paddle(tmp_path):
    script = "import sys; sys.modules['paddle'] = None; from paddlecrew_trainer.main import main; sys.exit(main())"
    options = ["--data", write_dataset(tmp_path), "--cache", tmp_path / "cache", "--only-create-dataset"]
    subprocess.run([sys.executable, "-c", script, "ssd", *options], check=True)
    assert len([*tmp_path.rglob("images.bin")]) == 2


def test_held_out_images_that_are_trained_on_are_refused_unless_the_user_names_their_file(tmp_path):
    write_dataset(tmp_path, None, "annotations/instances_{}.json", "images")
    (tmp_path / "annotations/instances_train.json").rename(tmp_path / "annotations/instances_trainval.json")
    with pytest.raises(TrainerError, match=r"3 images of .*instances_val.json are also in .*trainval.json.*a\.png"):
        records_of(tmp_path)
    assert len(records_of(tmp_path, "--held-out-annotations", "annotations/instances_val.json")[1]) == 3
