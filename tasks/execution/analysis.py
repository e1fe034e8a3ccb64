"""Per-photo inference whose result is saved in the cache."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...schemas.errors import InvalidInputError
from .context import StageContext
from .executor import InferenceRequest


@dataclass(frozen=True)
class PhotoAnalysis[R]:
    """`function(photo, *arguments)`, cached under `recipe` and the versions of the models in `roles`."""

    function: Callable[..., R]
    result_type: type[R]
    recipe: list[Any]
    roles: Sequence[str]
    arguments: Sequence[Any] = ()
    is_cacheable: Callable[[R], bool] = lambda _: True


def analyze_photos[R](
    stage: str, analysis: PhotoAnalysis[R], photo_ids: Sequence[str], context: StageContext
) -> dict[str, R | InvalidInputError]:
    """Return the result for each photo. Only those that the cache lacks reach a worker."""
    key = analysis.recipe, analysis.roles, analysis.result_type
    results: dict[str, R | InvalidInputError] = {}
    for photo_id in photo_ids:
        cached = context.photos.open_photo(photo_id).cache.find_value(*key)
        if cached is not None:
            results[photo_id] = cached
    missing_ids = sorted(set(photo_ids) - results.keys())
    if len(missing_ids) < len(photo_ids):
        context.executor.progress(stage, len(photo_ids) - len(missing_ids), 0)

    def make_request(photo_id: str) -> InferenceRequest:
        return InferenceRequest([context.photos.open_photo(photo_id)], analysis.arguments)

    def save_result(photo_id: str, result: R | InvalidInputError) -> None:
        results[photo_id] = result
        if not isinstance(result, InvalidInputError) and analysis.is_cacheable(result):
            context.photos.open_photo(photo_id).cache.get_value(*key, lambda: result)

    context.executor.map_inference(stage, analysis.function, missing_ids, make_request, save_result)
    return results
