"""The content screens. Explicit images and children are only ever simulated, by a stand-in classifier."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from support.photos import (
    BUS,
    CAT,
    ROCKET,
    ZIDANE,
    analyze_image,
    draw_street,
    get_sample_people,
    load_image,
    paste_person,
)
from support.stores import list_failed_gates, read_all_rows
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

import inshuman
from inshuman.models.content import SiglipClassifier
from inshuman.models.weights import SIGLIP
from inshuman.schemas.errors import MissingWeightsError
from inshuman.schemas.settings import ScreeningSettings
from inshuman.tasks.screen.checks import screen_image
from inshuman.tasks.screen.content import RESTRICTING_CODES, get_content_scores, list_content_flags
from inshuman.tasks.split.outfits import SAME_OUTFIT_COSINES, describe_outfit

PHOTO = Image.fromarray(load_image(BUS)).resize((405, 540))


def make_watermarked():
    layer = Image.new("RGBA", PHOTO.size, (255, 255, 255, 0))
    for top in range(0, 540, 110):
        ImageDraw.Draw(layer).text((0, top), "agency   agency   agency", (255, 255, 255, 140), font_size=40)
    return Image.alpha_composite(PHOTO.convert("RGBA"), layer.rotate(25))


def make_inset():
    image = PHOTO.copy()
    image.paste(ImageOps.fit(Image.open(CAT), (170, 170)), (220, 20))
    return image


def make_sponsor_wall():
    wall = Image.new("RGB", (420, 480), "darkslateblue")
    for top in range(0, 480, 100):
        ImageDraw.Draw(wall).text((-top / 3, top), "FILM GALA  Aurora  FILM", "lavender", font_size=52)
    return paste_person(np.array(wall.filter(ImageFilter.GaussianBlur(1))), get_sample_people()[0], tall=0.9, feet=1)[0]


def make_screenshot():
    image = ImageOps.expand(PHOTO, (0, 110, 0, 170), "white")
    ImageDraw.Draw(image).text((14, 10), "9:41\n\ncity_walks    Follow", "black", font_size=20)
    ImageDraw.Draw(image).text((14, 670), "87 likes\n\nView comments\n\nHome   Search   Profile", "black", font_size=20)
    return image


def make_placeholder():
    image = Image.new("RGB", (500, 400), "lightgrey")
    ImageDraw.Draw(image).text((250, 200), "Image not available", "grey", anchor="mm", font_size=36)
    return image


def make_drawing():
    image = Image.new("RGB", (400, 500), "skyblue")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 380, 400, 500), "limegreen")
    draw.ellipse((160, 60, 240, 140), "peachpuff", "black", 4)
    draw.rectangle((160, 140, 240, 300), "red", "black", 4)
    draw.line([(170, 430), (180, 300), (220, 300), (230, 430)], "black", 10)
    draw.line([(100, 250), (160, 160), (240, 160), (300, 250)], "black", 10)
    return image


JUNK = [
    ("watermark", make_watermarked()),
    ("screenshot", make_screenshot()),
    ("placeholder", make_placeholder()),
    ("drawing", make_drawing()),
    ("collage", Image.fromarray(np.hstack([PHOTO, ImageOps.fit(Image.open(CAT), PHOTO.size)]))),
    ("collage", make_inset()),
    ("rotated", PHOTO.rotate(90, expand=True)),
    ("rotated", PHOTO.rotate(180)),
]


def screen(image, role, **limits):
    return screen_image(analyze_image(np.array(image.convert("RGB"))), role, ScreeningSettings(**limits)).code


@pytest.mark.parametrize(("expected", "image"), JUNK, ids=[code for code, _ in JUNK])
def test_junk_is_skipped_with_its_code(expected, image):
    assert screen(image, "person") == expected
    assert screen(image, "scene") in (expected, "plain_scene")


def test_an_ordinary_photo_has_no_flag():
    assert list_content_flags(analyze_image(np.array(PHOTO)), "person", RESTRICTING_CODES) == []


def test_lettering_behind_a_person_is_no_watermark():
    assert list_content_flags(analyze_image(make_sponsor_wall()), "person", RESTRICTING_CODES) == []


@pytest.mark.parametrize(
    ("image_score", "crop_scores", "expected"),
    [(1, [-2, -2, -2], []), (-0.5, [-2, 2, -2], ["child"]), (3, [-2, -2, -2], ["child"])],
    ids=["the setting alone", "one of several people", "a high score for the image"],
)
def test_the_child_screen_also_classifies_each_person(monkeypatch, image_score, crop_scores, expected):
    scores = iter([image_score, *crop_scores])
    monkeypatch.setattr(SiglipClassifier, "classify", lambda *_: {"child": next(scores, -2)})
    assert list_content_flags(analyze_image(np.array(PHOTO)), "person", RESTRICTING_CODES) == expected


def test_a_scene_with_nowhere_to_stand_is_skipped_unless_it_is_allowed():
    rocket = Image.open(ROCKET)
    assert screen(rocket, "scene") == "no_ground"
    assert screen(rocket, "scene", allow="no_ground") is None
    assert screen(Image.open(CAT.with_name("coffee.png")), "scene") == "close_up"


def test_a_wide_mask_is_a_portrait_only_if_the_classifier_sees_no_full_body(monkeypatch):
    assert screen(Image.open(ZIDANE), "person") == "upper_body"
    monkeypatch.setattr(SiglipClassifier, "classify", lambda *_: {"full_body": 1.0})
    assert screen(Image.open(ZIDANE), "person") is None


def test_an_outfit_matches_the_same_clothes_in_the_same_street():
    def describe(person_index, across):
        pixels, _ = paste_person(draw_street(3), get_sample_people()[person_index], across)
        return np.array(describe_outfit(analyze_image(pixels)))

    reference = describe(0, 0.3)
    assert reference @ describe(0, 0.7) > SAME_OUTFIT_COSINES[0] > reference @ describe(1, 0.3)


def save_classifier(directory, labels):
    """Save a tiny classifier that predicts its last label."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model = ViTForImageClassification(ViTConfig(**sizes, id2label=dict(enumerate(labels))))
    torch.nn.init.zeros_(model.classifier.weight)
    model.classifier.bias.data = torch.tensor([0.0, 3.0])
    model.save_pretrained(directory)
    ViTImageProcessor().save_pretrained(directory)
    return {"content": str(directory)}


def test_a_purpose_built_classifier_gives_the_explicit_score_and_siglip_the_others(tmp_path):
    pixels = np.array(PHOTO.rotate(180))
    scores = get_content_scores(analyze_image(pixels, models=save_classifier(tmp_path / "a", ["normal", "NSFW"])))
    assert scores["explicit"] == pytest.approx(3)
    assert scores["rotated"] > 0
    with pytest.raises(MissingWeightsError, match="one named nsfw"):
        get_content_scores(analyze_image(pixels, models=save_classifier(tmp_path / "b", ["cat", "dog"])))


@pytest.fixture
def flag_images(gemini, store, monkeypatch):
    """Replaces the classifier with a function from pixels to a label or None."""

    def replace_classifier(get_label):
        for pattern in ("content-*", "screening-result-*"):
            for path in store.glob(f"cache/*/*/{pattern}"):
                path.unlink()
        monkeypatch.setattr(SiglipClassifier, "classify", lambda _, image: {get_label(image) or "none": 1.0})

    return replace_classifier


def label_photos(inputs, *labels):
    photos = [pixels for pixels, _ in inputs.people_images]
    labelled = list(zip(photos, labels, strict=False))
    return lambda image: next((label for photo, label in labelled if np.array_equal(photo, image)), None)


def test_a_flagged_photo_is_never_uploaded(gemini, flag_images, inputs):
    flag_images(label_photos(inputs, "explicit", "child", "watermark"))
    result = gemini.build()
    assert [skip.code for skip in result.skipped] == ["explicit", "child", "watermark"]
    assert result.calls == len(gemini.paths) == 1


def test_an_explicit_composite_is_withheld(gemini, flag_images, inputs, store, tmp_path):
    originals = [load_image(path) for path in [*inputs.people.iterdir(), *inputs.scenes.iterdir()]]
    flag_images(lambda image: None if any(np.array_equal(image, pixels) for pixels in originals) else "explicit")
    gemini.build(people=inputs.people / "p0.png")
    assert [list_failed_gates(row) for row in read_all_rows(store)] == [{"explicit"}] * 2
    assert inshuman.export(tmp_path / "out", store=store).withheld == 2


def test_unscreened_stored_photos_are_screened_on_the_next_build_at_no_cost(gemini, flag_images, inputs, store):
    assert any("nothing was screened" in text for text in gemini.build(models={"content": "none"}).warnings)
    flag_images(label_photos(inputs, "child", "watermark"))
    result = gemini.build(people=inputs.people / "p1.png", models={"content": SIGLIP})  # p0.png is no longer an input
    failures = {(row["person_origin"], *list_failed_gates(row)) for row in read_all_rows(store)}
    assert failures == {("p0.png", "content"), ("p1.png", "junk"), ("p2.png",), ("p3.png",)}
    assert [skip.code for skip in result.skipped] == ["watermark"]
    assert (result.calls, result.fruitless) == (0, None)
    allowed = gemini.build(screening={"allow": ["child", "watermark"]})
    assert (allowed.rejected, allowed.calls) == (0, 0)
