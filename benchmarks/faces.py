"""How well IDS and the split's grouping separate real identities, with the tests' trained face networks.

python benchmarks/faces.py DATA WEIGHTS
"""

import csv
import sys
from pathlib import Path

import numpy as np
from common import photos
from scipy.sparse.csgraph import connected_components
from support.paper_weights import paper_models

from inshuman.models.presets import Models
from inshuman.schemas.settings import Settings
from inshuman.trainer.evaluation.ids import compute_identity_similarity
from inshuman.vision.similarity_search import find_similar_pairs, make_graph


def report_ids(identities: list[str], embeddings_by_photo: list[list[list[float]]]) -> None:
    scores_by_match: dict[bool, list[float | None]] = {True: [], False: []}
    for first, second in zip(*np.triu_indices(len(identities), 1), strict=True):
        score = compute_identity_similarity(embeddings_by_photo[first], embeddings_by_photo[second])
        scores_by_match[identities[first] == identities[second]].append(score)
    same_scores = np.array(scores_by_match[True])
    different_scores = np.array(scores_by_match[False])
    auc = (same_scores[:, None] > different_scores).mean()
    print(f"IDS: {same_scores.mean():.3f} for the same person, {different_scores.mean():.3f} for two; AUC {auc:.4f}")


def report_grouping(identities: list[str], embeddings: list[list[float]], threshold: float) -> None:
    links = find_similar_pairs(np.array(embeddings, np.float32), 0, threshold, 32)
    _, groups = connected_components(make_graph(links, len(identities)), directed=False)
    part_count = len(set(zip(identities, groups, strict=True)))
    split_count = part_count - len(set(identities))
    merge_count = part_count - len(set(groups))
    print(f"grouping: {split_count} extra groups within a person, {merge_count} merges of two people")


def main(data_directory: Path, weights_directory: Path) -> None:
    rows = list(csv.DictReader((data_directory / "faces/identities.csv").read_text().splitlines()))
    settings = Settings.model_validate({"models": paper_models(weights_directory)})
    recogniser = Models(settings).faces
    embeddings_by_photo = []
    central_embeddings = []
    detected_crop_count = 0
    for row in rows:
        image = photos.load_image(data_directory / "faces/images" / row["file"])
        faces = recogniser.detect_faces(image)
        central_face = min(faces, key=lambda face: abs(face.box.left + face.box.right - image.shape[1]))
        if recogniser.detect_faces(np.ascontiguousarray(image[central_face.box.slices])):
            detected_crop_count += 1
        embeddings_by_photo.append([face.embedding for face in faces])
        central_embeddings.append(central_face.embedding)
    identities = [row["identity"] for row in rows]
    print(f"{len(rows)} photos of {len(set(identities))} people; {detected_crop_count} faces detected in tight crops")
    report_ids(identities, embeddings_by_photo)
    report_grouping(identities, central_embeddings, settings.same_face)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
