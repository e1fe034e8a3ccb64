"""Inpainting without weights."""

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from inshuman.models.patchmatch import PatchMatch


@given(st.integers(1, 200), st.integers(1, 200), st.floats(0, 0.97), st.booleans())
@example(width=1, height=4, hole_fraction=0.75, avoid_all=False)
@example(width=3, height=3, hole_fraction=0.5, avoid_all=False)
def test_fill_of_any_shape_copies_no_pixel_from_the_hole(width, height, hole_fraction, avoid_all):
    image = np.full((height, width, 3), (40, 120, 200), np.uint8)
    hole = np.zeros((height, width), bool)
    hole[: int(hole_fraction * height), width // 4 :] = True
    image[hole] = 255, 0, 0
    filled = PatchMatch("").fill(image, hole, np.full_like(hole, avoid_all))
    assert np.abs(filled - np.array([40, 120, 200])).max() <= 1


def test_fill_continues_a_tilted_horizon_and_copies_no_bystander():
    y, x = np.indices((240, 320))
    expected = np.where((y > 80 + 0.2 * x)[..., None], (60, 140, 50), (150, 190, 240)).astype(np.uint8)
    hole = (abs(x - 160) < 35) & (abs(y - 120) < 90)
    bystander = (abs(x - 215) < 12) & (abs(y - 130) < 60)
    image = np.where((hole | bystander)[..., None], np.uint8([255, 0, 0]), expected)
    filled = PatchMatch("").fill(image, hole, bystander)
    is_wrong = np.abs(filled - expected.astype(int)).max(2) > 40
    assert is_wrong[hole].mean() < 0.03


def test_fill_continues_thin_lines_and_completes_a_corner():
    expected = np.full((300, 400, 3), (70, 120, 80), np.uint8)
    cv2.line(expected, (0, 290), (400, 170), (240, 240, 240), 2, cv2.LINE_AA)
    cv2.rectangle(expected, (200, 20), (380, 110), (150, 60, 40), -1)
    hole = np.zeros((300, 400), bool)
    hole[70:280, 160:250] = True
    filled = PatchMatch("").fill(expected * ~hole[..., None], hole, np.zeros_like(hole))
    assert (filled[hole & (expected.min(2) > 230)].min(1) > 170).mean() > 0.95
    assert (np.abs(filled - expected.astype(int)).max(2) > 40)[hole].mean() < 0.02


def test_fill_keeps_fine_texture_at_full_resolution():
    image = np.random.default_rng(0).normal(128, 12, (600, 800, 1)).repeat(3, 2).astype(np.uint8)
    hole = np.pad(np.ones((300, 100), bool), [(150, 150), (350, 350)])
    filled = PatchMatch("").fill(image, hole, np.zeros_like(hole))
    assert filled[hole].std() == pytest.approx(12, rel=0.15)


def test_fill_continues_a_periodic_pattern():
    y, x = np.indices((240, 320))
    expected = np.where(((x % 24 - 12) ** 2 + (y % 30 - 15) ** 2 < 50)[..., None], 40, [200] * 3).astype(np.uint8)
    hole = (abs(x - 160) < 35) & (abs(y - 120) < 80)
    filled = PatchMatch("").fill(expected * ~hole[..., None], hole, np.zeros_like(hole))
    assert (np.abs(filled - expected.astype(int)).max(2) > 60)[hole].mean() < 0.05


def test_fill_duplicates_no_distinctive_object():
    image = np.random.default_rng(0).normal(200, 4, (240, 320, 3)).astype(np.uint8)
    image[100:130, 50:110:20] = image[100:130, 210:270:20] = 200, 0, 0
    hole = np.pad(np.ones((160, 80), bool), [(40, 40), (120, 120)])
    assert PatchMatch("").fill(image, hole, np.zeros_like(hole))[hole].min() > 150
