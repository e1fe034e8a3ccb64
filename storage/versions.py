"""Reading and writing of a version: a manifest, and an index that names each pair's images by their hash."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from typing import Any

import pyarrow as pa

from ..schemas.columns import INDEX_SCHEMA
from ..schemas.decisions import PairSnapshot
from ..schemas.manifest import FORMAT, BuildProvenance, Manifest, StoredFile
from ..schemas.pairs import Pair
from .catalog import ImageCatalog
from .manifests import list_version_names, read_manifest, write_manifest
from .objects import read_replicated, write_replicated
from .pair_queries import count_splits, list_image_digests
from .pair_table import PairTable
from .parts import count_kept_parts, pc
from .store import Store


@dataclass(frozen=True)
class Version:
    manifest: Manifest | None = None
    pairs: PairTable = field(default_factory=PairTable)

    @property
    def next_name(self) -> str:
        return f"v{int(self.manifest.version[1:]) + 1 if self.manifest else 1}"


def read_pairs(store: Store, parts: Sequence[StoredFile]) -> PairTable:
    return PairTable.from_parts(read_replicated(store, part) for part in parts)


def read_index(store: Store, manifest: Manifest) -> Iterator[Pair]:
    """Yield the pairs in pair_id order."""
    return iter(read_pairs(store, manifest.index_parts))


def read_index_table(store: Store, manifest: Manifest, columns: Sequence[str] | None = None) -> pa.Table:
    """Return `columns` of the version's index, in no particular order."""
    return read_pairs(store, manifest.index_parts).read_columns(columns or INDEX_SCHEMA.names)


def read_version(store: Store, name: str) -> Version:
    manifest = read_manifest(store, name)
    return Version(manifest, read_pairs(store, manifest.index_parts))


def read_latest_version(store: Store) -> Version:
    names = list_version_names(store)
    return read_version(store, names[-1]) if names else Version()


def save_staged_images(catalog: ImageCatalog, pairs: PairTable, pair_ids: Collection[str]) -> None:
    """Store the images of `pair_ids`. The two pairs of a composite are adjacent, so one request reads both."""
    tables = (table.select(["pair_id", "path", "image_sha256"]) for table in pairs.iterate_tables(pair_ids))
    rows = (row for table in tables for row in table.to_pylist())
    keys = sorted((PairSnapshot.get_composite(**row), row["path"], row["image_sha256"]) for row in rows)
    catalog.add_staged_images(digest for *_, digests in keys for digest in digests)


def append_part[F: StoredFile](
    store: Store, pairs: PairTable, parts: Sequence[F], changed_ids: set[str], file_type: type[F]
) -> list[F]:
    """Return `parts` with a new one for `changed_ids`. `pairs` has every pair of `parts`."""
    kept_count = count_kept_parts(parts, len(changed_ids))
    pair_ids = changed_ids | read_pairs(store, parts[kept_count:]).pair_ids
    return [*parts[:kept_count], write_replicated(store, pairs.encode_part(pair_ids), len(pair_ids), file_type)]


def publish_version(
    store: Store,
    parent: Version,
    pairs: PairTable,
    provenance: BuildProvenance,
    get_catalog: Callable[[], ImageCatalog] | None = None,
) -> Version:
    """Publish `pairs`, a changed copy of the parent's, as the next version. Return `parent` if no pair differs."""
    assert store.format == FORMAT, "a writer migrates the store first"
    inherited_ids = pairs.changed_ids & parent.pairs.pair_ids
    comparisons = zip(pairs.select(inherited_ids), parent.pairs.select(inherited_ids), strict=True)
    changed_ids = set(pairs.changed_ids)
    has_replaced_images = False
    for pair, published in comparisons:
        has_replaced_images |= pair.image_sha256 != published.image_sha256
        if pair == published:
            changed_ids.remove(pair.pair_id)
    if not changed_ids:
        return parent
    base = parent.manifest if parent.manifest and parent.manifest.format == FORMAT and len(parent.pairs) else None
    added_ids = changed_ids - inherited_ids
    image_bytes = base.image_bytes if base else 0
    if added_ids or has_replaced_images or not base:
        catalog = get_catalog() if get_catalog else ImageCatalog(store)
        save_staged_images(catalog, pairs, changed_ids)
        if base and not has_replaced_images:
            image_bytes += catalog.sum_bytes(_list_added_images(parent.pairs, pairs, added_ids))
        else:
            image_bytes = catalog.sum_bytes(list_image_digests(pairs))
    if base:
        parts = append_part(store, pairs, base.index_parts, changed_ids, StoredFile)
    else:
        parts = append_part(store, pairs, [], set(pairs.pair_ids), StoredFile)
    manifest = Manifest(
        **dict(provenance),
        version=parent.next_name,
        parent=parent.manifest.version if parent.manifest else None,
        created=datetime.now(UTC),
        code=installed_version("inshuman"),
        **_describe_index(parts, pairs, image_bytes),
    )
    write_manifest(store, manifest)
    return Version(manifest, pairs)


def redact_versions(store: Store, removed_ids: Collection[str]) -> None:
    """Rewrite each version that has pairs in `removed_ids` without them. Shared parts stay shared."""
    catalog = ImageCatalog(store)
    replacements: dict[StoredFile, StoredFile] = {}
    for name in list_version_names(store):
        manifest = read_manifest(store, name)
        for part in set(manifest.index_parts) - replacements.keys():
            replacements[part] = redact_part(store, part, removed_ids)
        parts = [replacements[part] for part in manifest.index_parts]
        if parts != manifest.index_parts:
            pairs = read_pairs(store, parts)
            changes = {
                "inputs": None,  # a file may be named after the person
                "videos": None,
                "redacted": [*manifest.redacted, datetime.now(UTC)],
                **_describe_index(parts, pairs, catalog.sum_bytes(list_image_digests(pairs))),
            }
            write_manifest(store, manifest.model_copy(update=changes), is_replacement=True)


def redact_part[F: StoredFile](store: Store, part: F, removed_ids: Collection[str]) -> F:
    """Return `part`, or a new part if it has pairs in `removed_ids`."""
    pairs = read_pairs(store, [part])
    kept_ids = pairs.pair_ids - removed_ids
    if len(kept_ids) == len(pairs):
        return part
    return write_replicated(store, pairs.encode_part(kept_ids), len(kept_ids), type(part))


def _list_added_images(parent: PairTable, pairs: PairTable, added_ids: set[str]) -> pa.Array:
    """Return the digests that `added_ids` have and `parent` lacks. Only these few are put in a hash table."""
    added = pc.list_flatten(
        pa.concat_tables(table.select(["image_sha256"]) for table in pairs.iterate_tables(added_ids))[0]
    )
    inherited = pc.list_flatten(parent.read_columns(["image_sha256"])[0])
    return added.filter(pc.invert(pc.is_in(added, inherited.filter(pc.is_in(inherited, added)))))


def _describe_index(parts: list[StoredFile], pairs: PairTable, image_bytes: int) -> dict[str, Any]:
    """Return the fields of a manifest that depend on its index."""
    return {
        "format": FORMAT,
        "files": {},
        "base_index": parts[:-1],
        "index": parts[-1],
        "rows": count_splits(pairs),
        "image_bytes": image_bytes,
    }
