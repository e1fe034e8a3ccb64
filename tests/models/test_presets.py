"""The `paper` preset's code, on the weights described in support/paper_weights.py."""

import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support.paper_weights import create_tiny_inpainting_pipeline
from support.photos import ZIDANE, analyze_image, draw_street, load_image, make_person_photo
from support.stores import read_all_rows

import inshuman
from inshuman.models.presets import Models
from inshuman.schemas.errors import MissingWeightsError
from inshuman.schemas.settings import Settings, Thresholds
from inshuman.tasks.erase import get_inpainting_mask, inpaint_people
from inshuman.tasks.gates import Triplet, identity, run_gate


def test_a_build_runs_through_ultralytics_segment_anything_insightface_and_lama(paper, inputs, tmp_path):
    people = tmp_path / "people"
    people.mkdir()
    for path in (inputs.people / "p0.png", ZIDANE):
        shutil.copy(path, people)
    result = inshuman.build(people, inputs.scenes / "s0.png", store=tmp_path / "s", generator="cutout", models=paper)
    assert [skipped.input for skipped in result.skipped] == ["zidane.jpg"]
    assert result.skipped[0].reason.startswith("only head and shoulders")
    rows = {row["path"]: row for row in read_all_rows(tmp_path / "s")}
    mask = np.array(rows["reverse"]["mask"]) > 0
    expected_mask = inputs.people_images[0][1]
    assert rows["forward"]["status"] == "accepted"
    assert (mask & expected_mask).sum() / (mask | expected_mask).sum() > 0.88
    assert not any(paper["people"] in model for model in rows["forward"]["models"])
    assert Image.open.__module__ == "PIL.Image"


def test_face_embeddings_distinguish_people_when_a_face_fills_the_frame(paper):
    recogniser = Models(Settings(models=paper)).faces
    photo = load_image(ZIDANE)
    first, second = recogniser.detect_faces(photo)
    (close_up,) = recogniser.detect_faces(photo[first.box.expand(4).slices])
    assert np.dot(first.embedding, close_up.embedding) > 0.7
    assert np.dot(first.embedding, second.embedding) < 0.3


def test_identity_gate_fails_a_swapped_face_with_matching_clothes(paper):
    photo = load_image(ZIDANE)
    source = analyze_image(photo, models={"faces": paper["faces"]})
    first_face, second_face = (face.box.expand(10).slices for face in source.faces)
    swapped = photo.copy()
    swapped[first_face] = Image.fromarray(photo[second_face]).resize(photo[first_face].shape[1::-1])
    targets = (analyze_image(image, models={"faces": paper["faces"]}) for image in (photo, swapped))
    background = analyze_image(draw_street(0, source.size))
    results = [run_gate(identity.GATE, Triplet(source, background, target), Thresholds()) for target in targets]
    assert [result.status for result in results] == ["pass", "fail"]
    assert "faces are" in results[1].reason


@pytest.mark.parametrize("kind", ["lama", "diffusers"])
def test_inpainter_changes_only_the_masked_pixels(paper, kind, tmp_path):
    name = paper["inpainting"] if kind == "lama" else create_tiny_inpainting_pipeline(tmp_path)
    pixels, person = make_person_photo(0)
    photo = analyze_image(pixels[3:, 5:].copy(), models={"inpainting": name})  # dimensions that are not multiples of 8
    changed = (inpaint_people(photo, photo.subjects, photo.pixels) != photo.pixels).any(2)
    assert changed[person[3:, 5:]].mean() > 0.99
    assert not changed[~get_inpainting_mask(photo, photo.subjects)].any()


def test_yolo_keeps_the_thread_count(paper):
    detector = Models(Settings(models=paper)).people
    new_detector = type(detector)(paper["people"])
    original_count, expected_count = torch.get_num_threads(), os.cpu_count() + 1
    torch.set_num_threads(expected_count)
    new_detector.detect(draw_street(0))
    thread_count = torch.get_num_threads()
    torch.set_num_threads(original_count)
    assert thread_count == expected_count


def test_no_call_is_paid_for_while_a_model_is_missing(gemini):
    with pytest.raises(MissingWeightsError, match="faces"):
        gemini.build(models={"faces": "no-such-directory"})
    assert gemini.paths == []
