"""The `erasure` gate, on backgrounds with planted faults."""

from functools import cache

import cv2
import numpy as np
import pytest
from support.photos import (
    CAT,
    analyze_image,
    draw_street,
    get_sample_people,
    load_image,
    make_person_photo,
    paste_person,
)

from inshuman.schemas.settings import Thresholds
from inshuman.schemas.vision import Box, Detection, get_size
from inshuman.tasks.erase import get_inpainting_mask
from inshuman.tasks.gates import ERASURE, Triplet, run_gate
from inshuman.tasks.gates.erasure import Comparison, damage
from inshuman.tasks.real.background import COPIED, INPAINTED
from inshuman.tasks.real.gates import make_erasure_gate
from inshuman.vision.operations import blur_image, dilate_mask, resize_image, to_uint8

EMPTY = draw_street(1000)


@cache
def get_photo():
    pixels, mask = make_person_photo(0)
    return analyze_image(pixels), mask


def compare_images(photo_pixels, background_pixels, hole, detections=()):
    """Return a `Comparison` that reuses the sample photo's label map, with `detections` added to its own."""
    sample, _ = get_photo()
    photo = sample.analyze_other(photo_pixels)
    photo.get_label_map = sample.get_label_map
    photo._get_detector_output = lambda: ([*sample.detections, *detections], sample.confidence_threshold)
    return Comparison(photo, sample.analyze_other(background_pixels), sample.subjects, hole, hole)


def passes_rule(rule, comparison):
    return all(measurement.score >= Thresholds().erasure for measurement in rule(comparison))


@pytest.mark.parametrize(
    "remnant", ["nothing", "the legs", "a blur", "a pale shape", "a shadow", "a foreign texture", "a strap"]
)
def test_erasure_passes_only_a_background_without_a_trace(remnant):
    photo, mask = get_photo()
    person = Box.from_mask(mask)
    rows, columns = np.indices(mask.shape)
    shadow = cv2.ellipse(np.zeros(mask.shape), (person.right + 40, person.bottom - 8), (130, 22), 0, 0, 360, 1, -1)
    stripes = EMPTY + 40 * np.sin((rows + columns) / 2)[..., None] * mask[..., None]
    background = {
        "nothing": EMPTY,
        "the legs": np.where((mask & (rows > person.top + 90))[..., None], photo.pixels, EMPTY),
        "a blur": np.where(dilate_mask(mask, 4)[..., None], to_uint8(blur_image(EMPTY, 6)), EMPTY),
        "a pale shape": to_uint8(EMPTY + 25.0 * mask[..., None]),
        "a shadow": to_uint8(EMPTY * (1 - 0.5 * shadow[..., None])),
        "a strap": cv2.line(
            EMPTY.copy(), (person.right, person.top + 110), (person.right + 25, person.top + 150), (30, 30, 90), 3
        ),
        "a foreign texture": to_uint8(stripes),
    }[remnant]
    result = run_gate(ERASURE, Triplet(photo, photo.analyze_other(background), photo), Thresholds())
    assert result.status == ("pass" if remnant == "nothing" else "fail"), result.reason


def test_an_object_that_other_frames_reveal_is_not_damage():
    photo, mask = get_photo()
    pixels = EMPTY.copy()
    window = Box.from_mask(mask).slices
    pixels[window][:70] = resize_image(load_image(CAT), get_size(pixels[window][:70]))
    background = photo.analyze_other(pixels)
    hole = get_inpainting_mask(photo, photo.subjects)
    for fill_level, expected in ((COPIED, "pass"), (INPAINTED, "fail")):
        gate = make_erasure_gate(photo.subjects, hole * np.uint8(fill_level), seam_error=0)
        assert run_gate(gate, Triplet(photo, background, photo), Thresholds()).status == expected


@pytest.mark.parametrize(
    ("label", "margin", "expected"), [("horse", 120, False), ("bench", 120, True), ("bench", 20, False)]
)
def test_a_cut_animal_fails_at_a_smaller_fraction_than_a_bench(label, margin, expected):
    photo, mask = get_photo()
    detection = Detection(label, 0.99, Box.from_mask(mask).expand(margin).clip(photo.size))
    assert passes_rule(damage.measure_cut_objects, compare_images(photo.pixels, EMPTY, mask, [detection])) == expected


@pytest.mark.parametrize(("colour", "expected"), [((220, 30, 30), False), ((70, 70, 70), True)], ids=["sign", "shadow"])
def test_the_hole_may_take_a_shadow_but_no_sign(colour, expected):
    photo, mask = get_photo()
    region = np.zeros_like(mask)
    region[300:340, 240:300] = True
    comparison = compare_images(np.where(region[..., None], np.uint8(colour), photo.pixels), EMPTY, mask | region)
    assert passes_rule(damage.measure_lost_scenery, comparison) == expected


def test_the_hole_takes_a_reflection_which_is_not_lost_scenery():
    pixels, person_mask = paste_person(draw_street(3, (480, 640)), get_sample_people()[0], tall=0.42, feet=0.54)
    rows, columns = np.nonzero(person_mask)
    mirrored = 2 * rows.max() - rows, columns
    pixels[mirrored] = 0.3 * pixels[mirrored] + 0.6 * pixels[rows, columns]
    photo = analyze_image(pixels)
    people = [min(photo.subjects, key=lambda box: box.top)]
    hole = get_inpainting_mask(photo, people)
    assert hole[mirrored].mean() > 0.99
    background = photo.analyze_other(draw_street(3, (480, 640)))
    assert passes_rule(damage.measure_lost_scenery, Comparison(photo, background, people, hole, hole))


@pytest.mark.parametrize(("end_column", "expected"), [(0, True), (160, False)], ids=["continuous", "broken"])
def test_a_rail_must_not_end_in_the_inpainted_area(end_column, expected):
    photo, mask = get_photo()
    background = cv2.line(EMPTY.copy(), (end_column, 260), (480, 260), (20, 20, 20), 9)
    comparison = compare_images(photo.pixels, background, dilate_mask(mask, 4))
    assert passes_rule(damage.measure_broken_edges, comparison) == expected
