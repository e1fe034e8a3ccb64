import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.photos import draw_street, get_sample_people, paste_person

from inshuman.vision.alignment import align_composite
from inshuman.vision.drift import measure_drift

SCENE = draw_street(3, (768, 576))


def create_transformed_composite(shift, zoom, size, scene=SCENE):
    """Return a composite translated by `shift`, scaled by `zoom` about its centre, and resized to `size`."""
    matrix = cv2.getRotationMatrix2D((384, 288), 0, zoom) + np.c_[np.zeros((2, 2)), shift]
    moved = cv2.warpAffine(
        paste_person(scene, get_sample_people()[0])[0],
        matrix,
        (768, 576),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REFLECT,
    )
    return cv2.resize(moved, size, interpolation=cv2.INTER_AREA if size[0] < 768 else cv2.INTER_CUBIC)


def measure_max_offset(aligned):
    """Measure the offset in the top corners by phase correlation, independently of the code under test."""
    first, second = (
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(float) for image in (aligned.background, aligned.target)
    )
    window = cv2.createHanningWindow((128, 128), cv2.CV_64F)
    corners = np.s_[:128, :128], np.s_[:128, -128:]
    return max(
        np.hypot(*cv2.phaseCorrelate(first[corner].copy(), second[corner].copy(), window)[0]) for corner in corners
    )


@settings(max_examples=12)
@given(
    st.tuples(st.floats(-12, 12), st.floats(-12, 12)),
    st.floats(0.94, 1.06),
    st.sampled_from([(768, 576), (1200, 896), (1024, 768), (512, 384), (800, 576)]),
)
def test_a_shifted_zoomed_or_resized_composite_is_aligned_within_one_pixel(shift, zoom, size):
    aligned = align_composite(SCENE, create_transformed_composite(shift, zoom, size))
    assert aligned.registered
    assert aligned.background.shape == aligned.target.shape
    assert measure_max_offset(aligned) < 0.5


def test_a_reframed_composite_is_cropped_with_its_scene_and_never_stretched():
    aligned = align_composite(
        SCENE, cv2.resize(paste_person(SCENE, get_sample_people()[0])[0][:, 96:-96], (1024, 1024))
    )
    height, width, _ = aligned.target.shape
    assert abs(width - height) <= 2
    assert measure_max_offset(aligned) < 0.5


def test_an_aligned_composite_is_unchanged():
    composite = paste_person(SCENE, get_sample_people()[0])[0]
    aligned = align_composite(SCENE, composite)
    assert np.array_equal(aligned.background, SCENE)
    assert np.array_equal(aligned.target, composite)


def test_a_shift_is_corrected_although_a_plain_sky_is_identical():
    scene = SCENE.copy()
    scene[:470] = 255
    aligned = align_composite(scene, np.roll(scene, 4, axis=1))
    assert np.abs(aligned.target[480:, 20:-20].astype(int) - aligned.background[480:, 20:-20]).mean() < 1


def test_another_scene_is_not_registered_but_keeps_its_shape():
    aligned = align_composite(SCENE, draw_street(4, (600, 600)))
    assert not aligned.registered
    assert aligned.background.shape == (600, 600, 3)
    assert aligned.target.shape == (600, 600, 3)


def warp_in_waves(image, amplitude, wavelength, phase=0):
    y, x = np.indices(image.shape[:2], np.float32)
    offsets = [amplitude * np.sin(2 * np.pi * axis / wavelength + phase, dtype=np.float32) for axis in (y, x)]
    return cv2.remap(image, x + offsets[0], y + offsets[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


@settings(max_examples=6)
@given(st.floats(2.5, 6), st.floats(450, 700), st.floats(0, 6))
@example(amplitude=5, wavelength=450, phase=1)
@example(amplitude=6, wavelength=450, phase=0)
def test_smooth_local_drift_is_corrected_and_the_uncorrected_target_keeps_it(amplitude, wavelength, phase):
    composite = paste_person(SCENE, get_sample_people()[0])[0]
    aligned = align_composite(SCENE, warp_in_waves(composite, amplitude, wavelength, phase))
    assert measure_drift(aligned.background, aligned.uncorrected_target) > 1
    assert measure_drift(aligned.background, aligned.target) < 0.6
    assert aligned.background.shape == aligned.target.shape == aligned.uncorrected_target.shape


def test_a_warp_whose_correction_would_distort_the_people_remains_as_drift():
    aligned = align_composite(SCENE, warp_in_waves(SCENE, 5, 150))
    assert measure_drift(aligned.background, aligned.target) > 1


@pytest.mark.parametrize("shift_pixels", [0, 0.5, 2, 6])
def test_drift_is_in_pixels(shift_pixels):
    moved = cv2.warpAffine(SCENE, np.array([[1, 0, shift_pixels], [0, 1, 0.0]]), (768, 576), flags=cv2.INTER_CUBIC)
    assert measure_drift(SCENE, moved) == pytest.approx(shift_pixels, abs=0.2)
