"""Backgrounds from donor frames. The detections and masks are given, so no network runs."""

import cv2
import numpy as np
import pytest
from support.photos import analyze_image, draw_street

from inshuman.schemas.vision import Box, Detection
from inshuman.tasks.real.background import COPIED, INPAINTED, copy_background, estimate_damage
from inshuman.tasks.real.donors import make_donor
from inshuman.tasks.real.views import View, select_mounts
from inshuman.tasks.track.pairing import MAX_DAMAGE

WIDTH, HEIGHT = 480, 320
SCENE = draw_street(3, (WIDTH + 80, HEIGHT))


def make_view(scene, left, objects=()):
    """Return `scene` with a rectangular person at column `left`. `objects` are detections that `scene` shows."""
    person = Box(left, 130, left + 40, 290)
    pixels = scene.copy()
    pixels[person.slices] = (150, 20, 20)
    image = analyze_image(pixels)
    image._get_detector_output = lambda: ([Detection("person", 1, person), *objects], 0.7)

    def get_label_map(boxes):
        label_map = np.zeros((HEIGHT, WIDTH), np.uint8)
        label_map[boxes[0].slices] = 1
        return label_map

    image.get_label_map = get_label_map
    return View(image, [person])


def copy_middle_background(views):
    target = views[len(views) // 2]
    return copy_background(target, [make_donor(view.image, view) for view in views if view is not target])


def measure_error(background, scene, mask):
    return np.abs(background.pixels.astype(int) - scene)[mask].mean()


@pytest.mark.parametrize("pan", [0, 12])
def test_rope_is_removed_with_the_person_who_holds_it(pan):
    scenes = [SCENE[:, pan * index : pan * index + WIDTH] for index in range(7)]
    lefts = range(70, 400, 50)
    ropes = [cv2.line(np.zeros((HEIGHT, WIDTH), np.uint8), (left, 140), (left - 40, 10), 1, 2) > 0 for left in lefts]
    frames = [
        np.where(rope[..., None], np.uint8([0, 255, 0]), scene) for rope, scene in zip(ropes, scenes, strict=True)
    ]
    background = copy_middle_background(list(map(make_view, frames, lefts, strict=True)))
    assert measure_error(background, scenes[3], ropes[3]) < 3


def test_soft_shadow_that_every_frame_has_is_removed():
    wall = np.full((HEIGHT, WIDTH, 3), 180, np.uint8)
    shadow = np.zeros((HEIGHT, WIDTH), np.float32)
    shadow[150:200, 232:248] = 0.25
    shaded = np.uint8(wall * (1 - cv2.GaussianBlur(shadow, (0, 0), 3))[..., None])
    background = copy_middle_background([make_view(shaded, left) for left in (185, 220, 255)])
    assert measure_error(background, wall, shadow > 0) < 0.3 * np.abs(shaded - wall.astype(int))[shadow > 0].mean()


def test_moving_car_is_neither_removed_nor_patched_from_other_moments():
    texture = draw_street(9, (140, 120))[:60]
    cars = [Box(left, 120, left + 140, 180) for left in range(60, 210, 30)]
    views = []
    for car, left in zip(cars, (20, 400, 240, 10, 420), strict=True):
        scene = SCENE[:, :WIDTH].copy()
        scene[car.slices] = texture
        views.append(make_view(scene, left, [Detection("car", 1, car)]))
    background = copy_middle_background(views)
    window = cars[2].slices
    is_hidden = views[2].hole[window]
    assert (background.fill_map[window][is_hidden] == INPAINTED).all()
    assert np.array_equal(background.pixels[window][~is_hidden], texture[~is_hidden])
    assert measure_error(background, SCENE[:, :WIDTH], np.s_[210:280, 240:280]) < 1


def test_mount_is_cut_out_and_removed_with_its_rider():
    scene = SCENE[:, :WIDTH]
    views = []
    for left in (60, 220, 380):
        horse = Box(left - 40, 220, left + 80, 310)
        frame = scene.copy()
        frame[horse.slices] = (90, 50, 10)
        views.append(make_view(frame, left, [Detection("horse", 1, horse)]))
    window = views[1].mounts[0].slices
    assert views[1].cutout[window].all()
    assert measure_error(copy_middle_background(views), scene, window) < 1


def test_animal_behind_a_person_is_not_a_mount():
    view = make_view(SCENE[:, :WIDTH], 220, [Detection("horse", 1, Box(180, 140, 300, 240))])
    assert select_mounts(view.image, view.people) == []


def test_donors_with_different_shading_meet_without_a_step():
    wall = np.full((HEIGHT, WIDTH, 3), 180, np.uint8)
    columns = np.arange(WIDTH)
    views = []
    for left, depth in ((195, 0.3), (220, 0), (245, 0.1)):  # each donor shows one half of the hole, in its own shadow
        shadow = depth * np.exp(-(((columns - 240) / 12) ** 2)) * (np.abs(np.arange(HEIGHT) - 210) < 200)[:, None]
        views.append(make_view(np.uint8(wall * (1 - shadow[..., None])), left))
    row = copy_middle_background(views).pixels[150:270, 215:265, 0].astype(int)
    assert np.abs(np.diff(row)).max() <= 3


def test_plain_area_of_another_scene_is_not_a_donor():
    floor = np.full((HEIGHT, WIDTH, 3), 180, np.uint8)
    sky = floor.copy()
    floor[:90] = 60
    background = copy_middle_background([make_view(sky, 20), make_view(floor, 220)])
    assert background.inpainted_fraction == 1


@pytest.mark.parametrize(("level", "is_damaged"), [(180, False), (20, True)])
def test_unsegmented_object_of_a_donor_counts_as_damage(level, is_damaged):
    wall = np.full((HEIGHT, WIDTH, 3), 180, np.uint8)
    with_object = wall.copy()
    with_object[170:230, 232:250] = level
    views = [make_view(with_object, 190), make_view(wall, 220), make_view(wall, 250)]
    assert (estimate_damage(copy_middle_background(views), views[1]) > MAX_DAMAGE) == is_damaged


def test_cast_shadow_of_an_unsegmented_person_is_not_copied():
    ground = np.full((HEIGHT, WIDTH, 3), 180, np.uint8)
    shadow = np.zeros((HEIGHT, WIDTH), bool)
    shadow[272:286, 130:245] = True
    donor = make_view(np.where(shadow[..., None], np.uint8(70), ground), 100)
    view = make_view(ground, 220)
    fill_map = copy_background(view, [make_donor(donor.image)]).fill_map
    assert (fill_map[shadow & view.hole] == INPAINTED).all()
    assert (fill_map[140:250, 220:260] == COPIED).all()
