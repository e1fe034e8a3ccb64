"""Makes jobs and generator requests."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...schemas.hashing import compute_stable_hash
from ...schemas.prompts import choose_template, list_caption_roles, render_template
from ...schemas.records import Call, Job, Photo, Role
from ...schemas.settings.prompts import GENERATION_PROMPT
from ...storage.records import Records
from ...vision.alignment import crop_to_shape
from ...vision.analyzed_image import AnalyzedImage
from ...vision.captions import get_caption
from ..gates import HINTS
from ..generators import Generator, Request


def select_stored_model(generator: Generator, calls: Iterable[Call]) -> None:
    """Set `generator.model` to the latest name under which `calls` record that model, so that job keys match."""
    newest_first = sorted(calls, key=lambda call: call.sent, reverse=True)
    jobs = (call.job for call in newest_first if call.job.generator == generator.settings.generator)
    stored_models = dict.fromkeys(job.model for job in jobs if job.model)
    generator.model = next(filter(generator.is_same_model, stored_models), generator.model)


def make_first_job(generator: Generator, person: str, scene: str, seed: int) -> Job:
    name = generator.settings.generator or ""
    return Job(person=person, scene=scene, generator=name, model=generator.model, seed=seed, attempt=1)


def make_trial_job(generator: Generator, person: str, scene: str) -> Job:
    """As `make_first_job`, outside a dataset. Another prompt or resolution is another job, so that it can be tried."""
    settings = generator.settings
    job = make_first_job(generator, person, scene, settings.seed)
    variant = settings.prompts.generation, settings.resolution
    if variant == (GENERATION_PROMPT, "1K"):
        return job
    return replace(job, model=f"{job.model}, {compute_stable_hash(variant)[:8]}")


def list_resolution_warnings(scenes: Sequence[Photo], generator: Generator) -> list[str]:
    """Return a warning if 2K composites would be reduced to the size of `scenes`."""
    if generator.settings.resolution == "1K":
        return []
    count = sum(
        min(map(operator.truediv, scene.size, generator.frame(scene.size), strict=True)) < 1 for scene in scenes
    )
    warning = (
        f"Scenes smaller than a 2K composite: {count:,} of {len(scenes):,}. "
        "Nothing is upscaled, so their forward pairs have the size of the scene."
    )
    return [warning] if count else []


def get_recorded_captions(job: Job, records: Records) -> dict[Role, str]:
    """Return the caption of the job's people and that of its scene, where `records` have them."""
    photos = filter(None, (records.photos.get(("person", job.person)), records.photos.get(("scene", job.scene))))
    return {photo.role: photo.captions[photo.role] for photo in photos if photo.role in photo.captions}


def make_request(
    source: AnalyzedImage,
    full_scene: AnalyzedImage,
    generator: Generator,
    job: Job,
    failed_gates: Sequence[str] = (),
    captions: Mapping[Role, str] | None = None,
) -> Request:
    """Crop `full_scene` to the generator's frame, and render the prompt with a hint for each of `failed_gates`.

    The captioning model supplies a caption that the template needs and `captions` lacks.
    """
    scene = full_scene
    frame = generator.frame(full_scene.size)
    if frame != full_scene.size:
        scene = full_scene.analyze_lazily(
            compute_stable_hash(full_scene.id, frame), lambda: crop_to_shape(full_scene.pixels, frame)
        )
    prompts = generator.settings.prompts
    if generator.takes_training_prompt and prompts.generation == GENERATION_PROMPT:
        template = choose_template(prompts.training, job.key)
        hints = []
    else:
        template = prompts.generation
        hints = [HINTS[name] for name in failed_gates if name in HINTS]
    values: dict[str, str] = {}
    for role in list_caption_roles([template]):
        values[role] = (captions or {}).get(role) or get_caption(source if role == "person" else full_scene, role)
    if "{people}" in template:
        values["people"] = "the person" if len(source.subjects) == 1 else f"the {len(source.subjects)} people"
    prompt = " ".join([render_template(template, **values), *hints])
    return Request(source, scene, frame, prompt, seed=int(job.key[:7], 16))
