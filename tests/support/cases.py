"""Writes triplets as image files with a CASES.csv."""

import csv

from PIL import Image

from .photos import bend_person, draw_street, get_sample_people, make_person_photo, paste_person


def make_good_triplet(index=0):
    """Return a source, background and output that pass every gate."""
    scene = draw_street(index)
    output, _ = paste_person(scene, bend_person(get_sample_people()[index % 2]))
    return make_person_photo(index)[0], scene, output


def write_cases(directory, triplets, prompt=""):
    """`triplets` maps each output's stem to its source, background and output."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = [("source", "background", "output", "prompt")]
    for stem, images in triplets.items():
        names = f"{stem} source.png", f"{stem} scene.png", f"{stem}.png"
        for name, image in zip(names, images, strict=True):
            Image.fromarray(image).save(directory / name, compress_level=1)
        rows.append((*names, prompt))
    with (directory / "CASES.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return directory / "CASES.csv"
