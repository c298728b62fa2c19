import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.data.coco import Category, read_coco
from tests.ssd.datasets import document

BOXES = [(0, [20, 10, 100, 50], 0, False), (2, [8, 16, 40, 20.5], 2, False), (2, [0, 40, 80, 40], 1, True)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("coco") / "instances.json"

    def read(content, trained=None):
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return read_coco(path, trained)

    return read


def boxes(coco):
    return [(image, bbox.tolist(), label, crowd) for image, bbox, label, crowd in coco.annotations.tolist()]


def changed(section, index, **fields):
    content = document()
    content[section][index] |= fields
    return content


def with_boxes(*bboxes):
    return document() | {"annotations": [{"image_id": 70, "category_id": 3, "bbox": bbox} for bbox in bboxes]}


def test_ids_with_gaps_become_classes_and_positions(read):
    coco = read(document())
    assert [(category.id, category.name) for category in coco.categories] == [(3, "car"), (17, "猫"), (90, "brush")]
    assert boxes(coco) == BOXES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_alike_however_it_was_saved(read, encoding):
    text = json.dumps(document(), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    coco = read(text.encode(encoding))
    assert (boxes(coco), coco.categories[1].name) == (BOXES, "猫")


def test_numbers_may_be_written_as_text_or_with_a_point(read):
    content = changed("annotations", 0, image_id="5", category_id=90.0, bbox=["8", "16", 40, "20.5"], iscrowd="0")
    assert boxes(read(content)) == BOXES


def test_held_out_classes_are_numbered_as_the_trained_ones(read):
    trained = [Category(id=1, name="person"), *read(document()).categories]
    assert read(document(), trained).annotations["class"].tolist() == [1, 3, 2]
    with pytest.raises(TrainerError, match="no category with id=3 name='bus'"):
        read(changed("categories", 1, name="bus"), trained)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not JSON"),
        (json.dumps(document()).encode()[:-20], "is not JSON"),
        pytest.param(b"[" * 100_000, "is nested too deep", id="nested"),
        (document()["annotations"], 'no "categories"'),
        (document() | {"annotations": []}, 'no "annotations"'),
        (changed("images", 1, id=70), "two images have the id 70"),
        (changed("categories", 0, id=3), "two categories have the id 3"),
        (changed("images", 1, width=0), r"images\[1\].width"),
        (changed("annotations", 1, image_id=6), r"annotations\[1\] has the image_id 6"),
        (changed("annotations", 1, category_id=4), r"annotations\[1\] has the category_id 4"),
        (changed("annotations", 2, bbox=[1, 2, 3]), r"annotations\[2\].bbox"),
        (changed("annotations", 2, bbox=[9, 9, -3, 4]), r"annotations\[2\].bbox\[2\]"),
        (changed("annotations", 2, bbox=[float("nan"), 2, 3, 4]), r"annotations\[2\].bbox\[0\]"),
        (changed("annotations", 2, iscrowd=2), r"annotations\[2\].iscrowd"),
        (with_boxes([0.1, 0.2, 0.5, 0.5]), "fractions of the image"),
        (with_boxes([10, 10, 50, 50], [120, 60, 190, 95]), "two corners"),
        (with_boxes([300, 10, 20, 20]), "outside its image"),
    ],
)
def test_a_wrong_file_is_refused_with_the_place_and_the_cause(read, content, message):
    with pytest.raises(TrainerError, match=rf"instances\.json.*{message}"):
        read(content)


def test_a_file_beyond_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as stream:
        stream.truncate(4 * 2**30 + 1)
    with pytest.raises(TrainerError, match="larger than 4 GiB"):
        read_coco(tmp_path / "a.json")


def test_a_few_empty_or_overhanging_boxes_are_no_error(read, caplog, monkeypatch):
    monkeypatch.setattr("paddlecrew_trainer.recipes.ssd.data.coco.log.handlers", [caplog.handler])
    assert len(read(with_boxes([150, 50, 90, 20], [5, 5, 0, 9])).annotations) == 2
    assert "1 boxes are empty" in caplog.text and "annotations[1]" in caplog.text


@settings(max_examples=150)
@given(
    st.sampled_from([(section, field) for section, entries in document().items() for field in entries[0]]),
    st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=5),
)
def test_any_value_in_any_field_is_read_or_explained(read, place, value):
    try:
        coco = read(changed(place[0], 0, **{place[1]: value}))
    except TrainerError as error:
        assert error.reason == "BadData"
    else:
        assert boxes(coco)[-1][1] == BOXES[-1][1] and len(coco.annotations) == 3
