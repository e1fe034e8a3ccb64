import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image
from support.photos import analyze_image, draw_street, get_sample_people, load_image, make_person_photo, paste_person

import inshuman
from inshuman.schemas.settings import Thresholds
from inshuman.schemas.vision import Box, Detection
from inshuman.tasks.erase import get_inpainting_mask, inpaint_people
from inshuman.tasks.erase.protrusions import find_protrusions
from inshuman.tasks.erase.reflections import find_reflection
from inshuman.tasks.erase.remnants import find_remnants
from inshuman.tasks.erase.shadows import find_cast_shadow
from inshuman.tasks.erase.stage import get_erased_background, score_erasure
from inshuman.tasks.gates import ERASURE, Triplet, run_gate
from inshuman.vision.label_map import BELONGINGS_LABEL, compute_label_map
from inshuman.vision.operations import dilate_mask
from inshuman.vision.people import select_belongings
from inshuman.vision.poles import find_poles

PERSON = Box(280, 100, 340, 400)
PERSON_MASK = np.zeros((480, 640), bool)
PERSON_MASK[PERSON.slices] = True


def draw_dark_shape(draw, *arguments):
    """Return a plain scene with a dark `PERSON` and a dark shape drawn by the OpenCV function `draw`, and its mask."""
    mask = draw(np.zeros((480, 640), np.uint8), *arguments) > 0
    return np.where((mask | PERSON_MASK)[..., None], 60, [180] * 3).astype(np.uint8), mask & ~PERSON_MASK


def test_the_hole_takes_the_shadow_and_the_pole_that_the_source_shows_but_no_sign():
    empty = draw_street(20, (640, 480))
    left, top, right, bottom = Box.from_mask(paste_person(empty, get_sample_people()[0])[1])
    shadow, pole, sign = np.zeros((3, 480, 640), np.uint8)
    cv2.ellipse(shadow, (right + 50, bottom - 12), (110, 12), -6, 0, 360, 1, -1)
    cv2.line(pole, (left + 25, top + 130), (left - 90, bottom), 1, 3)
    cv2.putText(sign, "STOP", (right - 15, top + 60), cv2.FONT_HERSHEY_SIMPLEX, 1.4, 1, 5)
    pixels = empty.copy()
    pixels[shadow > 0] //= 2
    pixels[pole > 0] = 20
    pixels[sign > 0] = 220, 20, 20
    pixels, person_mask = paste_person(pixels, get_sample_people()[0])
    photo = analyze_image(pixels)
    background = inpaint_people(photo, photo.subjects, photo.pixels)
    for trace in (shadow, pole):
        remaining = background[(trace > 0) & ~person_mask].mean(1) < 90
        assert remaining.mean() < 0.03
    assert (photo.get_label_map(photo.subjects)[pole > 0] > 0).mean() > 0.8
    assert get_inpainting_mask(photo, photo.subjects)[(sign > 0) & ~person_mask].mean() < 0.15


@pytest.mark.parametrize(
    ("start", "stop", "is_pole"),
    [((290, 230), (200, 400), True), ((380, 60), (200, 400), False), ((240, 230), (200, 400), False)],
    ids=["held", "passes behind the person", "detached"],
)
def test_only_a_line_from_the_hand_to_the_ground_is_a_pole(start, stop, is_pole):
    image, line = draw_dark_shape(cv2.line, start, stop, 1, 2)
    assert find_poles(image, PERSON_MASK, PERSON)[line].mean() == pytest.approx(float(is_pole), abs=0.1)


@pytest.mark.parametrize(("end_column", "is_strap"), [(368, True), (500, False)])
def test_a_short_strap_is_a_protrusion_and_a_long_line_is_scenery(end_column, is_strap):
    image, line = draw_dark_shape(cv2.line, (335, 200), (end_column, 220), 1, 2)
    assert find_protrusions(image, PERSON_MASK, PERSON.height)[line].mean() == pytest.approx(float(is_strap), abs=0.2)


@pytest.mark.parametrize(
    ("shape", "is_shadow"),
    [
        ((cv2.ellipse, (400, 395), (100, 12), 0, 0, 360, 1, -1), True),
        ((cv2.line, (300, 375), (190, 280), 1, 24), True),
        ((cv2.ellipse, (360, 450), (70, 10), 0, 0, 360, 1, -1), True),
        ((cv2.line, (0, 395), (640, 395), 1, 16), False),
        ((cv2.rectangle, (250, 300), (268, 400), 1, -1), False),
        ((cv2.putText, "PHOTO 2406134", (250, 450), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1, 1), False),
    ],
    ids=["attached", "away from the camera", "under a jump", "kerb", "post", "lettering"],
)
def test_only_a_bounded_uniform_region_at_the_feet_is_a_shadow(shape, is_shadow):
    image, region = draw_dark_shape(*shape)
    assert find_cast_shadow(image, PERSON_MASK, PERSON)[region].mean() == pytest.approx(float(is_shadow), abs=0.05)


@pytest.mark.parametrize("gap", [-5, 0, 40, None], ids=["wading", "at the waterline", "on a bank", "no reflection"])
def test_only_a_mirror_image_below_the_person_is_a_reflection(gap):
    image, person_mask = paste_person(draw_street(3, (480, 640)), get_sample_people()[0], tall=0.35, feet=0.5)
    person = Box.from_mask(person_mask)
    reflection = np.zeros_like(person_mask)
    if gap is not None:
        rows, columns = np.nonzero(person_mask)
        mirrored = 2 * person.bottom + gap - rows, columns + np.rint(2 * np.sin(rows / 2)).astype(int)
        image[mirrored] = 0.5 * image[mirrored] + 0.4 * image[rows, columns]
        reflection[mirrored] = True
    actual = find_reflection(image, person_mask, person)
    assert (reflection & ~actual).sum() <= 0.02 * reflection.sum()
    assert actual.sum() <= 2.2 * reflection.sum()


def test_the_label_map_has_a_held_bag_but_no_animal_vehicle_or_detached_object():
    class BoxSegmenter:
        def segment(self, image, boxes):
            masks = np.zeros((len(boxes), *image.shape[:2]), bool)
            for mask, box in zip(masks, boxes, strict=True):
                mask[box.expand(-12).slices] = True
            return list(masks)

    bag = Box(315, 250, 380, 310)
    others = {
        "dog": Box(230, 330, 305, 400),
        "bicycle": Box(150, 260, 305, 400),
        "sports ball": Box(340, 100, 380, 140),
    }
    detections = [Detection(label, 0.99, box) for label, box in (others | {"handbag": bag}).items()]
    belongings = select_belongings(detections, [PERSON], 0.85)
    label_map = compute_label_map(np.zeros((480, 640, 3), np.uint8), [PERSON], belongings, BoxSegmenter())
    assert Box.from_mask(label_map == BELONGINGS_LABEL).compute_fraction_inside(bag) == 1


def test_erase_writes_a_mask_of_all_people_and_a_background_at_the_input_size(tmp_path):
    photo, far_mask = paste_person(
        draw_street(30, (2000, 1500)), get_sample_people()[1], across=0.85, tall=0.22, feet=0.65
    )
    photo, near_mask = paste_person(photo, get_sample_people()[0], across=0.25)
    Image.fromarray(photo).save(tmp_path / "my.photo.png")
    (erased,) = inshuman.erase(tmp_path, tmp_path / "out", preset="lite").erased
    mask = np.array(Image.open(tmp_path / "out/my.photo.mask.png")) > 0
    background = load_image(erased.background)
    assert erased.people == 2
    assert mask[near_mask].mean() > 0.85
    assert mask[far_mask].mean() > 0.85
    assert mask.sum() < 1.1 * (near_mask | far_mask).sum()
    assert np.array_equal(background[:, 1000:1350], photo[:, 1000:1350])
    assert analyze_image(background).person_boxes == []

    def measure_grain(image):
        return cv2.Laplacian(image[1100:1300, 450:550, 0], cv2.CV_32F).std()

    assert measure_grain(background) == pytest.approx(measure_grain(draw_street(30, (2000, 1500))), rel=0.3)


def test_erase_separates_inputs_with_the_same_stem_and_skips_its_output_directory(tmp_path):
    (tmp_path / "b").mkdir()
    Image.fromarray(draw_street(1)).save(tmp_path / "x.png")
    shutil.copy(tmp_path / "x.png", tmp_path / "b/x.jpg")
    for _ in range(2):
        erased = inshuman.erase(tmp_path, tmp_path / "out", preset="lite").erased
        assert len(erased) == 2
        assert len(list((tmp_path / "out").iterdir())) == 4
    assert np.array_equal(load_image(erased[0].background), draw_street(1))


@pytest.mark.parametrize(("thickness", "is_thin"), [(1, True), (5, False)])
def test_a_second_fill_removes_a_thin_strap_and_passes_no_remainder(monkeypatch, thickness, is_thin):
    pixels, mask = make_person_photo(2)
    person = Box.from_mask(mask)
    ends = (person.right, person.top + 110), (person.right + 25, person.top + 150)
    strap = (cv2.line(np.zeros(mask.shape, np.uint8), *ends, 1, thickness) > 0) & ~dilate_mask(mask, 6)
    photo = analyze_image(np.where(strap[..., None], np.uint8([30, 30, 90]), pixels))
    monkeypatch.setattr("inshuman.tasks.erase.compute_inpainting_mask", lambda *_: dilate_mask(mask, 6))
    first_fill = inpaint_people(photo, photo.subjects, photo.pixels)
    assert run_gate(ERASURE, Triplet(photo, photo.analyze_other(first_fill), photo), Thresholds()).status == "fail"
    background = get_erased_background(photo).pixels
    assert ((np.abs(background.astype(int) - photo.pixels).max(2)[strap] > 30).mean() > 0.95) == is_thin
    assert score_erasure(photo).status == ("pass" if is_thin else "fail")


@pytest.mark.parametrize(
    ("start", "stop", "is_remnant"),
    [((200, 115), (200, 200), True), ((200, 0), (200, 200), False), ((200, 115), (285, 125), False)],
    ids=["a pole", "a line that passes through", "a marking on the ground"],
)
def test_a_remnant_includes_only_a_thin_line_that_hangs_from_it(monkeypatch, start, stop, is_remnant):
    hole = np.pad(np.ones((240, 60), bool), ((30, 30), (100, 140)))
    background = cv2.line(np.full((300, 300, 3), 200, np.uint8), start, stop, (60, 60, 60), 2, cv2.LINE_AA)
    probabilities = np.zeros((30, 30), np.float32)
    probabilities[10:13, 18:22] = 1
    patches = SimpleNamespace(window=np.s_[:, :], compute_trace_probabilities=lambda _: probabilities)
    monkeypatch.setattr("inshuman.tasks.erase.remnants.get_hole_patches", lambda *_: patches)
    assert find_remnants(SimpleNamespace(detections=[]), background, hole)[stop[::-1]] == is_remnant
