"""The `caption` stage: records the captions that the prompt templates need and no list gave."""

from collections.abc import Sequence
from dataclasses import replace

from ...schemas.prompts import list_caption_roles
from ...schemas.records import Photo, Role
from ...vision.captions import get_caption
from ..execution.context import StageContext
from ..execution.executor import InferenceRequest, raise_if_invalid
from ..pairs.restrictions import find_photo_errors

STAGE = "Captioning"


def list_missing_captions(context: StageContext) -> list[tuple[Photo, Role]]:
    """Cover all the store's photos, because a changed training template applies to every pair."""
    prompts = context.settings.prompts
    roles = list_caption_roles([prompts.generation, *prompts.training])
    if context.dry_run or not roles:
        return []
    required_roles: dict[Role, list[Role]] = {
        "scene": [role for role in roles if role == "scene"],
        # A people photo is also the background of its reverse and real pairs.
        "person": [role for role in roles if role == "person" or role in list_caption_roles(prompts.training)],
    }
    photos = context.records.photos.list_all()
    restricted_ids = find_photo_errors(photos, context.settings)
    return [
        (photo, role)
        for photo in photos
        for role in required_roles[photo.role]
        if role not in photo.captions and photo.id not in restricted_ids
    ]


def run_caption(missing: Sequence[tuple[Photo, Role]], context: StageContext) -> list[str]:
    """Return the new captions. They are records, so that prompts do not change when the cache is deleted."""
    captions = context.executor.map_inference(
        STAGE,
        get_caption,
        missing,
        lambda item: InferenceRequest([context.photos.open_photo(item[0].id)], [item[1]]),
        lambda _, caption: raise_if_invalid(caption),
    )
    updated: dict[tuple[Role, str], Photo] = {}
    for (photo, role), caption in zip(missing, captions, strict=True):
        key = photo.role, photo.id
        current = updated.get(key) or context.records.photos.get(key) or photo
        updated[key] = replace(current, captions=current.captions | {role: caption})
    context.records.photos.write(*updated.values())
    return captions
