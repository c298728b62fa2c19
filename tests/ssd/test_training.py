import json
import signal

import numpy as np
import pytest
from PIL import Image

from paddlecrew_trainer import main
from paddlecrew_trainer.cli import predict
from tests.ssd.datasets import document, write_dataset
from tests.trainer.conftest import read_weights

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    def run(data, *options, size="small", code=0):
        output = tmp_path_factory.mktemp("output")
        places = ["--data", data, "--cache", data / "cache", "--output", output]
        assert (
            main.main(["ssd", *map(str, [*places, "--size", size, "--batch-size", 2, "--loaders", 0, *options])])
            == code
        )
        return output

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each box is filled with its category's colour, on a grey image."""
    folder, content = write_dataset(tmp_path_factory.mktemp("data")), document()
    for entry in content["images"]:
        image = Image.new("RGB", (entry["width"], entry["height"]), "grey")
        for annotation in content["annotations"][:2]:
            if annotation["image_id"] == entry["id"]:
                left, top, width, height = map(int, annotation["bbox"])
                image.paste(
                    {3: "yellow", 90: "blue"}[annotation["category_id"]], (left, top, left + width, top + height)
                )
        for split in ("train2017", "val2017"):
            (image.convert("L") if entry["id"] == 0 else image).save(folder / split / entry["file_name"])
    return folder


@pytest.fixture(scope="module")
def trained(train, data):
    """On the same images many times over, since a pass ends with a save."""
    content = document()
    for section, key in (("images", "id"), ("annotations", "image_id")):
        content[section] = [each | {key: each[key] + 100 * copy} for copy in range(60) for each in content[section]]
    (data / "train2017/repeated.json").write_text(json.dumps(content))
    return train(data, "--train-annotations", "train2017/repeated.json", "--passes", 2, "--batch-size", 3, "--lr", 0.01)


def detect(capsys, model, *arguments):
    capsys.readouterr()
    assert predict.main(["ssd", "--model", *map(str, [model, *arguments])]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_it_learns_to_find_objects_and_draws_them_with_the_users_categories(trained, data, tmp_path, capsys):
    assert json.loads((trained / "model/metrics.json").read_text())["mAP50"] > 0.9
    images = [data / "val2017/a.png", data / "train2017/a.png", data / "val2017/empty.png"]
    found, twin, empty = detect(capsys, trained, "--output", tmp_path, *images)
    best = found["detections"][0]
    assert (best["category_id"], best["name"], empty["detections"]) == (3, "car", [])
    assert best["bbox"] == pytest.approx([20, 10, 100, 50], abs=12)
    assert found["drawn"] != twin["drawn"]
    drawn = np.asarray(Image.open(found["drawn"]))
    left, top, _, height = (round(2 * value) for value in best["bbox"])
    assert [255, 102, 102] in drawn[top + height // 2, left - 1 : left + 2].tolist()


def test_a_pretrained_checkpoint_goes_on_bit_for_bit(train, data):
    schedule = ["--passes", 4, "--warmup-passes", 1, "--save-steps", 2]
    whole = train(data, *schedule)
    start = ["--pretrained", whole / "checkpoints/step-000000006"]
    continued, anew = train(data, *schedule, *start, "--pretrained-passes", 3), train(data, *schedule, *start)
    np.testing.assert_equal(read_weights(continued), read_weights(whole))
    assert not np.array_equal(read_weights(anew)["heads.0.weight"], read_weights(whole)["heads.0.weight"])


def test_a_model_of_other_categories_lends_its_backbone(train, trained, tmp_path):
    content = document()
    content["categories"].append({"id": 1, "name": "person"})
    other = train(write_dataset(tmp_path, content), "--passes", 1, "--lr", 1e-12, "--pretrained", trained)
    before, after = read_weights(trained), read_weights(other)
    np.testing.assert_allclose(after["stages.0.0.weight"], before["stages.0.0.weight"], atol=1e-6)
    assert (len(before["heads.0.bias"]), len(after["heads.0.bias"])) == (4 * 8, 4 * 9)


def test_a_model_of_the_other_size_is_refused(train, trained, data, capsys):
    train(data, "--pretrained", trained, size="300", code=1)
    assert "needs --size small" in capsys.readouterr().err


def test_ssd300_trains_and_exports(train, data, tmp_path, capsys):
    output = train(data, "--passes", 1, size="300")
    assert sum(array.size for name, array in read_weights(output).items() if name.startswith("stages.")) > 5_000_000
    (found,) = detect(capsys, output, "--output", tmp_path, "--threshold", 0, data / "val2017/b.png")
    assert found["detections"] and Image.open(found["drawn"]).size == (480, 480)
