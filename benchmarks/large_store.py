"""Writes the store, with its cache, that a build with `stand_ins` would give. It takes a fraction of a build's time."""

from dataclasses import asdict
from datetime import UTC, datetime
from itertools import batched
from pathlib import Path
from unittest.mock import patch

import numpy as np
from stand_ins import OPTIONS, SIDE, THRESHOLDS, make_gate_results, make_outfit, use_stand_ins, write_photo

from inshuman.flows.session import open_build
from inshuman.schemas.config import load_settings
from inshuman.schemas.hashing import compute_sha256
from inshuman.schemas.pairs import COMPOSITE_PATHS, Pair
from inshuman.schemas.records import Call, Match, Photo, Role
from inshuman.storage.catalog import ImageCatalog
from inshuman.storage.image_shards import ImageLocation, write_image_shards
from inshuman.storage.photo_files import PhotoFiles, get_photo_path
from inshuman.storage.png import decode_png, encode_png
from inshuman.storage.records import get_composite_path
from inshuman.tasks.calls.ledger import Ledger
from inshuman.tasks.execution.context import StageContext
from inshuman.tasks.forget.photo_search import make_image_metadata
from inshuman.tasks.generate.requests import make_first_job
from inshuman.tasks.generators import Generator
from inshuman.tasks.ingest.candidates import Candidate
from inshuman.tasks.ingest.inputs import Input
from inshuman.tasks.ingest.known_inputs import KnownInputs
from inshuman.tasks.ingest.stage import record_inputs
from inshuman.tasks.pairs.stage import list_model_names
from inshuman.tasks.publish.stage import run_publish
from inshuman.tasks.publish.version_builder import VersionBuilder
from inshuman.tasks.screen.content import REVISION
from inshuman.tasks.split.stage import OUTFITS, OUTFITS_STAGE
from inshuman.tasks.split.vector_packs import PACK_SIZE, VectorPacks

DIRECTORIES: dict[Role, str] = {"person": "people", "scene": "scenes"}


def write_large_store(directory: Path, pair_count: int) -> None:
    """Write `people`, `scenes` and `store`. Each composite has its own people photo and scene, which is the most."""
    for number in range(pair_count):
        write_photo(directory / ("people", "scenes")[number % 2], number)
    locations = {role: str(directory / name) for role, name in DIRECTORIES.items()}
    build = open_build(dict(locations), str(directory / "store"), load_settings(**OPTIONS), dry_run=False)
    with use_stand_ins(), patch("os.fsync", lambda _: None), build as (session, generator, sources):
        assert generator
        context, ledger, _, stored_settings = session
        stored_settings.save(context.settings)
        people, scenes = (_admit_inputs(sources.inputs[role], role, generator, context) for role in DIRECTORIES)
        write_pairs(list(zip(people, scenes, strict=True)), generator, ledger, context)


def write_pairs(
    matches: list[tuple[Photo, Photo]], generator: Generator, ledger: Ledger, context: StageContext
) -> None:
    """Publish two pairs for each (person, scene). Their derived images are noise, and as large as a photo's file."""
    rng = np.random.default_rng(0)
    store = context.store
    photo_files = PhotoFiles(store)
    builder = VersionBuilder(COMPOSITE_PATHS, ledger, context)
    gate_samples = [[gate.apply_threshold(THRESHOLDS) for gate in make_gate_results(rng)] for _ in range(PACK_SIZE)]
    model_names = list_model_names(context)
    locations = {}
    for batch in batched(matches, PACK_SIZE, strict=False):
        VectorPacks(OUTFITS_STAGE, OUTFITS, context).write_pack({person.id: make_outfit(rng) for person, _ in batch})
        context.records.matches.write(
            *(Match(person=person.id, seed=0, slot=0, scene=scene.id) for person, scene in batch)
        )
        calls = []
        images = {}
        for person, scene in batch:
            noise = rng.integers(0, 256, (2, SIDE // 2, SIDE // 2, 3), np.uint8)
            pngs = list(map(encode_png, (*noise, *(noise[..., 0] > 128))))
            composite, erased, *masks = digests = list(map(compute_sha256, pngs))
            images |= dict(zip(digests, pngs, strict=True))
            source, background = (
                compute_sha256(photo_files.read_photo(get_photo_path(photo.id))) for photo in (person, scene)
            )
            job = make_first_job(generator, person.id, scene.id, seed=0)
            fields = {"frame": (SIDE, SIDE), "sent": datetime.now(UTC), "outcome": "composite", "sha256": composite}
            calls.append(Call(id=job.key, job=job, usd=0, **fields))
            store.write_bytes(get_composite_path(calls[-1]), pngs[0])
            hashes = [source, background, composite, masks[0]], [composite, erased, source, masks[1]]
            for path, image_sha256 in zip(COMPOSITE_PATHS, hashes, strict=True):
                sample_indices = rng.integers(PACK_SIZE, size=len(gate_samples[0])).tolist()
                pair = Pair(
                    pair_id=job.get_pair_id(path),
                    path=path,
                    person_id=person.group,
                    scene_id=scene.group,
                    side=person.side,
                    generator=job.generator,
                    generator_model=job.model,
                    attempt=1,
                    gates=[gate_samples[sample][gate] for gate, sample in enumerate(sample_indices)],
                    models=model_names,
                    run="v1",
                    image_sha256=image_sha256,
                    size=[SIDE, SIDE],
                    person_boxes=[[9, 9, 50, 60]],
                    **builder.get_recorded_fields(calls[-1], path),
                )
                builder.pairs.put(pair)
        context.records.calls.write(*calls)
        locations |= write_image_shards(store, images.items())
    photo_locations = {digest: ImageLocation(name, 0, size) for digest, (name, size) in store.photo_files.items()}
    ImageCatalog(store).replace_all(photo_locations | locations)
    run_publish(builder, None, ledger, context)


def _admit_inputs(inputs: list[Input], role: Role, generator: Generator, context: StageContext) -> list[Photo]:
    candidates = []
    photos = []
    for index, item in enumerate(inputs):
        pixels = decode_png(item.location.read_bytes(context.settings.ingest))
        context.photos.store_image(pixels)
        metadata = make_image_metadata(pixels)
        candidates.append(Candidate(item, metadata))
        photo = Photo(
            **asdict(metadata),
            role=role,
            provenance=item.provenance,
            person_id=None,
            group=metadata.id[:12],
            side="train" if index % 10 else "test",
            content_version=f"{context.photos.models.versions['content']}, revision {REVISION}",
        )
        photos.append(photo)
    record_inputs(inputs, candidates, context)
    KnownInputs(inputs, role, generator, context).save(candidates, [])
    context.records.photos.write(*photos)
    return photos
