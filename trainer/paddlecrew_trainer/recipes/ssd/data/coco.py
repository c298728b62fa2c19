"""Finds a data set's COCO annotations and images, as the common labelling tools lay them out, and checks them."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from paddlecrew_trainer.data.case_insensitive import find, matching
from paddlecrew_trainer.errors import TrainerError
from paddlecrew_trainer.recipes.ssd.model.boxes import areas, from_coco

MOST_BYTES = 4 * 2**30
ANNOTATION = np.dtype([("image", np.int32), ("bbox", np.float64, 4), ("class", np.int32), ("crowd", np.bool_)])

_Pixels = Annotated[float, Field(gt=-1e9, lt=1e9, allow_inf_nan=False)]
_Length = Annotated[float, Field(ge=0, lt=1e9, allow_inf_nan=False)]
_Side = Annotated[int, Field(gt=0, lt=2**31)]
_Id = Annotated[int | str, Field(union_mode="left_to_right")]
_Entry = TypeVar("_Entry", bound=BaseModel)


_PLACES = ("annotations/instances_{}*.json", "annotations/{}*.json", "instances_{}*.json", "{}*.json", "{}*/*.json")


log = logging.getLogger(__name__)


class Category(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    id: int
    name: str


class ImageEntry(BaseModel):
    id: _Id
    file_name: str
    width: _Side
    height: _Side


class _Annotation(BaseModel):
    image_id: _Id
    category_id: int
    bbox: tuple[_Pixels, _Pixels, _Length, _Length]
    iscrowd: bool = False


class Coco(NamedTuple):
    categories: list[Category]
    """By id. A class is a position in this list."""
    images: list[ImageEntry]
    annotations: NDArray[np.void]
    """Of type ANNOTATION, by image."""


def read_coco(path: Path, trained: list[Category] | None = None) -> Coco:
    """Held-out annotations are read with the categories that are `trained`."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES // 2**30} GiB; leave out the outlines, or some images")
        document = json.loads(path.read_bytes(), object_hook=_without_outlines)
        categories = sorted(_entries(document, "categories", Category), key=lambda category: category.id)
        classes = _positions("categories", categories)
        if trained is not None:
            if unknown := [category for category in categories if category not in trained]:
                raise ValueError(f"the training file has no category with {unknown[0]}; give both the same categories")
            categories, classes = trained, _positions("categories", trained)
        images = list(_entries(document, "images", ImageEntry))
        annotations = np.fromiter(_annotations(document, _positions("images", images), classes), ANNOTATION)
        _check_boxes(annotations, images, path)
    except OSError as error:
        raise TrainerError("DataNotFound", f"cannot read {path}: {error.strerror}") from None
    except RecursionError:
        raise TrainerError("BadData", f"{path} is nested too deep to be a COCO file") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise TrainerError("BadData", f"{path} is not JSON in UTF-8: {error}; export or copy it again") from None
    except ValueError as error:
        raise TrainerError("BadData", f"{path}: {error}") from None
    return Coco(categories, images, annotations[np.argsort(annotations["image"], kind="stable")])


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """They are most of a file, and would take gigabytes as Python's lists."""
    entry.pop("segmentation", None)
    return entry


def _entries(document: Any, section: str, kind: type[_Entry]) -> Iterator[_Entry]:
    entries = document.get(section) if isinstance(document, dict) else None
    if not isinstance(entries, list) or not entries:
        raise ValueError(f'it has no "{section}"; a COCO file lists "images", "annotations" and "categories"')
    for index, entry in enumerate(entries):
        try:
            yield kind.model_validate(entry)
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
            raise ValueError(f"{section}[{index}]{place}: {first['msg']}, in {first['input']!r:.120}") from None


def _positions(section: str, entries: Sequence[Category | ImageEntry]) -> dict[int | str, int]:
    positions: dict[int | str, int] = {}
    for position, entry in enumerate(entries):
        if positions.setdefault(entry.id, position) != position:
            raise ValueError(f"two {section} have the id {entry.id!r}; give each its own")
    return positions


def _annotations(document: Any, images: dict[int | str, int], classes: dict[int | str, int]) -> Iterator[object]:
    for index, entry in enumerate(_entries(document, "annotations", _Annotation)):
        if entry.image_id not in images:
            raise ValueError(f'annotations[{index}] has the image_id {entry.image_id!r}, which "images" lacks')
        if entry.category_id not in classes:
            raise ValueError(f'annotations[{index}] has the category_id {entry.category_id}, which "categories" lacks')
        yield images[entry.image_id], entry.bbox, classes[entry.category_id], entry.iscrowd


def _check_boxes(annotations: NDArray[np.void], images: list[ImageEntry], path: Path) -> None:
    """Other formats' boxes are four numbers too, and would train without complaint."""
    form = "a bbox is [left, top, width, height] in pixels"
    limits = np.array([(image.width, image.height) for image in images])[annotations["image"]]
    bbox, boxes = annotations["bbox"], from_coco(annotations["bbox"])
    if bbox.max() <= 1:
        raise ValueError(f"its boxes are fractions of the image; {form}")
    fit_as_corners = (bbox[:, :2] <= bbox[:, 2:]).all() and (bbox[:, 2:] <= limits + 1).all()
    if fit_as_corners and (boxes[:, 2:] > 1.1 * limits).any():
        raise ValueError(f"its boxes fit their images only if read as two corners; {form}")
    empty = areas(boxes.clip(0, np.tile(limits, 2))) == 0
    if (empty | annotations["crowd"]).all():
        raise ValueError(f"every box is a crowd, empty or outside its image; {form}")
    if empty.any():
        log.warning(
            "%s: %d boxes are empty or outside their image, and teach nothing; the first is annotations[%d]",
            *(path, empty.sum(), empty.argmax()),
        )


def find_annotations(data: Path, given: Path | None, split: str, option: str) -> Path:
    """`split` is how the name begins, and `option` is where the user can give another."""
    if given:
        return data / given
    if not data.is_dir():
        raise TrainerError("DataNotFound", f"{data} is not a folder; --data names one with images and COCO annotations")
    for place in _PLACES:
        found = matching(data, place.format(split))
        if len(found) > 1:
            raise TrainerError("BadData", f"both {found[0]} and {found[1]} could be meant; choose one with {option}")
        if found:
            return found[0]
    raise TrainerError("DataNotFound", f"{data} has no {_PLACES[0].format(split)}; name the file with {option}")


def find_images(data: Path, annotations: Path, first_image: str) -> Path:
    """The folder that file names are relative to. Those of one split come first, since names may repeat across them."""
    split = re.sub("(?i)^instances_", "", annotations.stem)
    beside = [(annotations.parent, name) for name in ("", "images", "data")]
    places = [(data, split), (data, f"images/{split}"), *beside, (data, "images"), (data, "")]
    for parent, name in places:
        if find(folder := find(parent, name), first_image).is_file():
            return folder
    tried = ", ".join(dict.fromkeys(str(parent / name) for parent, name in places))
    raise TrainerError("DataNotFound", f"{annotations} names the image {first_image!r}, which is in none of {tried}")
