"""Each gate on a clear case of its fault. benchmarks/gates measures them on difficult cases."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image
from support.cases import make_good_triplet, write_cases
from support.photos import (
    bend_person,
    crop_to_mask,
    draw_street,
    get_sample_people,
    load_image,
    make_person_photo,
    paste_person,
)

import inshuman
from inshuman.models.detr import Detr
from inshuman.schemas.vision import Box, Detection, get_size
from inshuman.vision.operations import dilate_mask, resize_image, scale_size, to_uint8


def compress_and_resize(image):
    file = io.BytesIO()
    Image.fromarray(image).resize((640, 480), Image.LANCZOS).save(file, "JPEG", quality=70)
    return load_image(file)


def rotate_cutout(cutout, degrees):
    return crop_to_mask(*(np.array(Image.fromarray(layer).rotate(degrees, expand=True)) for layer in cutout))


def shift_upper_body(cutout):
    height = len(cutout[1])
    layers = [np.concatenate([layer, np.zeros_like(layer)], 1) for layer in cutout]
    for layer in layers:
        layer[: height // 2] = np.roll(layer[: height // 2], height // 6, 1)
    return crop_to_mask(*layers)


def melt_legs(cutout):
    """Shift the rows of the lower body sideways along a wave."""
    height = len(cutout[1])
    layers = [np.concatenate([np.zeros_like(layer), layer, np.zeros_like(layer)], 1) for layer in cutout]
    for layer, row in itertools.product(layers, range(height // 2, height)):
        layer[row] = np.roll(layer[row], round(0.06 * height * np.sin(8 * np.pi * row / height)), 0)
    return crop_to_mask(*layers)


def recolour_upper_body(cutout):
    pixels, mask = cutout
    recoloured = pixels.copy()
    coat = slice(len(mask) // 6, len(mask) // 2)
    recoloured[coat] = to_uint8(pixels[coat] * np.float32([1.1, 0.45, 0.45]) + (30, 0, 0))
    return recoloured, mask


def create_cases():
    """Return the source, background, output and the gate expected to fail (or None), by case name."""
    source, source_mask = make_person_photo(0)
    _, scene, valid_output = make_good_triplet()
    cutout = bend_person(get_sample_people()[0])
    pixels, mask = cutout
    height = len(mask)
    with_bystander = paste_person(scene, get_sample_people()[1], across=0.9, tall=0.3, feet=0.7)[0]
    shaded = scene.copy()
    shaded[340:375, 120:260] = shaded[340:375, 120:260] * 0.7
    altered_scene = scene.copy()
    altered_scene[:150, :160] = draw_street(8)[:150, :160]
    headless = mask & (np.arange(height) > 0.16 * height)[:, None]
    outputs = {
        "good": (valid_output, None),
        "compressed and resized": (compress_and_resize(valid_output), None),
        "toned": (to_uint8(valid_output * np.float32([1.04, 1.02, 0.98]) + 2), None),
        "with a shadow": (paste_person(shaded, cutout)[0], None),
        "mirrored": (paste_person(scene, (pixels[:, ::-1], mask[:, ::-1]))[0], None),
        "leaning": (paste_person(scene, rotate_cutout(cutout, 15))[0], None),
        "widened by the viewpoint": (
            paste_person(scene, (pixels[:, ::2].repeat(3, 1), mask[:, ::2].repeat(3, 1)))[0],
            None,
        ),
        "cut by the frame": (
            paste_person(scene, crop_to_mask(pixels[: height * 3 // 4], mask[: height * 3 // 4]), feet=1)[0],
            None,
        ),
        "another scene": (paste_person(draw_street(7), cutout)[0], "background_match"),
        "a house replaced": (paste_person(altered_scene, cutout)[0], "background_match"),
        "nobody": (scene, "person_count"),
        "twins": (paste_person(valid_output, cutout, across=0.15)[0], "person_count"),
        "stranger": (paste_person(scene, get_sample_people()[1])[0], "identity"),
        "in another coat": (paste_person(scene, recolour_upper_body(cutout))[0], "identity"),
        "headless": (paste_person(scene, crop_to_mask(pixels, headless), tall=0.5)[0], "body"),
        "with the old street": (
            paste_person(scene, crop_to_mask(source, dilate_mask(source_mask, 35)), tall=0.7, feet=1)[0],
            "background_leak",
        ),
        "upside down": (paste_person(scene, (pixels[::-1], mask[::-1]))[0], "pose"),
        "toppling": (paste_person(scene, rotate_cutout(cutout, 50), tall=0.45)[0], "pose"),
        "split at the waist": (paste_person(scene, shift_upper_body(cutout))[0], "body"),
        "melted": (paste_person(scene, melt_legs(cutout))[0], "body"),
        "tiny": (paste_person(scene, cutout, tall=0.2)[0], "perspective"),
        "in the dark": (paste_person(scene, (pixels // 3, mask))[0], "lighting"),
        "lit green": (paste_person(scene, (to_uint8(pixels * np.float32([0.65, 1.1, 0.65])), mask))[0], "lighting"),
        "in the air": (paste_person(scene, cutout, tall=0.4, feet=0.45)[0], "perspective"),
        "pasted": (paste_person(scene, get_sample_people()[0])[0], "copy"),
    }
    cases = {name: (source, scene, *case) for name, case in outputs.items()}
    person_box = Box.from_mask(source_mask)
    head_shot = source[person_box.expand(12)._replace(bottom=person_box.top + 0.3 * person_box.height).slices]
    return cases | {
        "beside a bystander": (source, with_bystander, paste_person(with_bystander, cutout)[0], None),
        "from a head shot": (resize_image(head_shot, scale_size(get_size(head_shot), 4)), scene, valid_output, None),
        "unlit in a night scene": (source, scene // 4, paste_person(scene // 4, cutout)[0], "lighting"),
    }


@pytest.fixture(scope="module")
def check_results(tmp_path_factory):
    cases = create_cases()
    table = write_cases(tmp_path_factory.mktemp("cases"), {name: case[:3] for name, case in cases.items()})
    results = inshuman.check(table, preset="lite").cases
    return {name: (result, case[3]) for (name, case), result in zip(cases.items(), results, strict=True)}


def test_good_triplets_pass_every_gate(check_results):
    false_failures = {
        name: result.failed for name, (result, fault) in check_results.items() if not fault and not result.accepted
    }
    assert false_failures == {}


def test_each_fault_fails_its_gate(check_results):
    missed_faults = {
        name: result.failed for name, (result, fault) in check_results.items() if fault and fault not in result.failed
    }
    assert missed_faults == {}


def test_every_gate_returns_a_score_and_a_reason(check_results):
    for result, _ in check_results.values():
        assert len(result.gates) == 10
        for gate in result.gates:
            assert gate.status != "not_checked", gate.reason
            assert 0 <= gate.score <= 1
            assert gate.reason.endswith(".")


@pytest.mark.parametrize("scene_has_bench", [False, True])
def test_a_seated_pose_that_is_kept_needs_a_seat(tmp_path, monkeypatch, scene_has_bench):
    """The people are compressed to a seated height, and the benches are added to the detector's output."""
    seated = [layer[::2] for layer in get_sample_people()[0]]
    source, _ = paste_person(draw_street(1000), seated, tall=0.35)
    scene = draw_street(0)
    detect = Detr.detect

    def detect_with_bench(detector, image, *arguments):
        has_bench = scene_has_bench or np.array_equal(image, source)
        return detect(detector, image, *arguments) + [Detection("bench", 0.95, Box(150, 260, 360, 360))] * has_bench

    monkeypatch.setattr(Detr, "detect", detect_with_bench)
    table = write_cases(tmp_path, {"seated": (source, scene, paste_person(scene, seated, tall=0.35)[0])})
    (result,) = (gate for gate in inshuman.check(table, preset="lite").cases[0].gates if gate.name == "pose")
    assert (result.status == "pass", "no seat" in result.reason) == (scene_has_bench, not scene_has_bench)


def test_thresholds_come_from_the_config(tmp_path):
    table = write_cases(tmp_path, {"pasted": create_cases()["pasted"][:3]})
    (tmp_path / "config.yaml").write_text("preset: lite\ngates:\n  copy: 0\n  lighting: 1")
    assert inshuman.check(table, config=tmp_path / "config.yaml").cases[0].failed == ["lighting"]
