"""CPU time, peak memory and recall of the grouping for the split.

    python benchmarks/grouping.py [PHOTO_COUNT...]

The data is synthetic: three photos of each person, with face embeddings at a cosine of 0.6 and random thumbnails.
Random vectors are the worst case for a bucketed search.
"""

import resource
import sys
import time

import numpy as np

from inshuman.schemas.hashing import compute_stable_hash
from inshuman.schemas.records import ImageMetadata, Provenance
from inshuman.schemas.settings import Settings
from inshuman.tasks.ingest.candidates import Candidate
from inshuman.tasks.ingest.inputs import Input, Url
from inshuman.tasks.split.assignment import assign_splits


def measure_grouping(photo_count: int) -> None:
    rng = np.random.default_rng(0)
    identities = np.arange(photo_count) // 3
    vectors = rng.standard_normal((photo_count // 3 + 1, 512), np.float32)[identities]
    vectors += 0.816 * rng.standard_normal(vectors.shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    placeholder = Input("", Url(""), Provenance(origin=""))
    people = [
        Candidate(placeholder, ImageMetadata(id=compute_stable_hash(index), size=(9, 9), thumbnail=rng.bytes(256)))
        for index in range(photo_count)
    ]
    faces = {person.metadata.id: vectors[index : index + 1] for index, person in enumerate(people)}

    start_time = time.process_time()
    photos, _, _ = assign_splits(people, [], [], Settings(), faces)
    cpu_seconds = time.process_time() - start_time

    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    groups = [photo.group for photo in photos]
    person_count = len(set(identities))
    part_count = len(set(zip(identities, groups, strict=True)))
    print(
        f"{photo_count} photos: {cpu_seconds:.1f} s of CPU, {peak_megabytes} MB;",
        f"{part_count - person_count} of {person_count} people split, {part_count - len(set(groups))} merged",
        flush=True,
    )


for argument in sys.argv[1:] or ("10000", "30000", "100000"):
    measure_grouping(int(argument))
