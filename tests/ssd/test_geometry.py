import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask

from paddlecrew_trainer.recipes.ssd.data.augmentation import augment
from paddlecrew_trainer.recipes.ssd.model.boxes import centres, from_coco, overlaps, to_coco
from paddlecrew_trainer.recipes.ssd.model.nms import MOST_DETECTIONS, MOST_OVERLAP, detect
from paddlecrew_trainer.recipes.ssd.model.priors import BACKGROUND, IGNORED, Objects, match, prior_boxes
from paddlecrew_trainer.recipes.ssd.model.sizes import SIZES

PRIORS = prior_boxes(SIZES["small"])
seeded = settings(max_examples=40)
randoms = st.integers(0, 2**32).map(np.random.default_rng)


def objects(*boxes, crowds=()):
    return Objects(np.array(boxes, float).reshape(-1, 4), np.arange(len(boxes)), np.isin(range(len(boxes)), crowds))


def some_boxes(random, count):
    return from_coco(random.uniform([0, 0, 0.02, 0.02], 0.5, (count, 4)))


def test_ssd300_has_its_usual_priors():
    priors = prior_boxes(SIZES["300"])
    assert len(priors) == 19**2 * 3 + (10**2 + 5**2 + 3**2 + 2**2 + 1) * 6 == 1917
    assert centres(priors[[0, 3, 19 * 3, -1]]) * 38 == pytest.approx(np.array([[1, 1], [3, 1], [1, 3], [19, 19]]))


@seeded
@given(randoms)
def test_overlaps_are_those_of_pycocotools(random):
    rows, columns = some_boxes(random, 3), some_boxes(random, 5)
    assert overlaps(rows, columns) == pytest.approx(mask.iou(to_coco(rows), to_coco(columns), [0] * 5))


@seeded
@given(randoms, st.integers(1, 12))
def test_every_box_and_every_close_prior_is_matched(random, count):
    boxes = some_boxes(random, count)
    offsets, labels = match(PRIORS, objects(*boxes))
    close = overlaps(boxes, PRIORS).max(axis=0) >= 0.5
    assert set(labels) == set(range(count + 1))
    assert (labels[close] > BACKGROUND).all() and (labels[~close] > BACKGROUND).sum() <= count
    assert np.isfinite(offsets).all()


def test_two_boxes_that_want_one_prior_each_get_their_own():
    tiny = [0.5, 0.5, 0.52, 0.52]
    assert sorted(match(PRIORS, objects(tiny, tiny))[1])[-3:] == [BACKGROUND, 1, 2]


def test_priors_in_a_crowd_are_ignored_unless_they_match_an_object():
    _, labels = match(PRIORS, objects([0, 0, 0.5, 1], [0.1, 0.1, 0.3, 0.3], crowds=[0]))
    x, y = centres(PRIORS).T
    assert set(labels[(x < 0.4) & (y > 0.25) & (y < 0.75)]) <= {IGNORED, 2} <= set(labels)
    assert set(labels[x > 0.6]) == {BACKGROUND} and 1 not in labels


def test_an_image_without_boxes_is_all_background():
    assert set(match(PRIORS, objects())[1]) == {BACKGROUND}


@seeded
@given(randoms, st.sampled_from(sorted(SIZES)))
def test_a_box_follows_its_pixels_through_augmentation(random, name):
    image, size = Image.new("RGB", (160, 120)), SIZES[name]
    image.paste("white", (16, 36, 80, 108))
    view, seen = augment(image, objects([0.1, 0.3, 0.5, 0.9]), size, random)
    bright = view.convert("L").point(lambda value: 255 * (value > 175)).getbbox()
    assert view.size == (size.side, size.side)
    for box in seen.boxes:
        assert box * size.side == pytest.approx(bright, abs=2.5)


def test_augmentation_varies_the_view_and_seldom_loses_the_only_object():
    image, random = Image.new("RGB", (64, 64)), np.random.default_rng(0)
    views = [augment(image, objects([0.1, 0.4, 0.3, 0.6]), SIZES["300"], random)[1] for _ in range(100)]
    boxes = np.concatenate([view.boxes for view in views])
    assert len(boxes) >= 90
    assert 0.3 < (centres(boxes)[:, 0] > 0.5).mean() < 0.7
    assert to_coco(boxes)[:, 2].min() < 0.1 and to_coco(boxes)[:, 2].max() > 0.3


@seeded
@given(randoms, st.integers(0, 120))
def test_suppression_keeps_what_going_one_by_one_keeps(random, count):
    boxes, probabilities = some_boxes(random, count), random.random((count, 3), np.float32)
    overlap, kept = overlaps(boxes, boxes), []
    for prior, label in sorted(np.argwhere(probabilities >= 0.3).tolist(), key=lambda at: -probabilities[tuple(at)]):
        if all(overlap[prior, other] <= MOST_OVERLAP for other, its_label in kept if its_label == label):
            kept.append((prior, label))
    found = detect(boxes, probabilities, (200, 100), 0.3)
    expected = [((boxes[prior] * [200, 100, 200, 100]).tolist(), label) for prior, label in kept[:MOST_DETECTIONS]]
    assert list(zip(found.boxes.tolist(), found.classes, strict=True)) == expected
