"""The settings that a store remembers, so that omitting one never re-accepts a pair or lifts a cap."""

from pathlib import Path
from typing import Any

from ...models.presets import PRESETS
from ...models.weights import find_local_model
from ...schemas.config import load_settings
from ...schemas.errors import UsageError
from ...schemas.hashing import compute_stable_hash
from ...schemas.manifest import Manifest
from ...schemas.records import Record
from ...schemas.settings import Settings
from ...storage.journal import Journal
from ...storage.locations import get_work_root
from ...storage.manifests import list_version_names, read_manifest
from ...storage.store import MARKER_FILE, Store

CAPS = ("budget", "daily_budget")
REMEMBERED = ("preset", "models", "gates", "judge", "screening", "same_face", "prompts", "resolution", *CAPS)


class SettingsRecord(Record):
    values: dict[str, Any]
    """The stated settings among `REMEMBERED`, as in a config file, without `judge.endpoint`."""
    endpoint_hash: str | None = None
    """Of `judge.endpoint`. The address stays on the user's machine: whoever can write to a shared store must not
    be able to choose where photos and JUDGE_API_KEY are sent."""


class StoredSettings:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._journal = Journal(store, "settings", SettingsRecord, lambda _: "latest")

    def merge(self, stated: Settings) -> Settings:
        """Return `stated`, with the store's value for each remembered setting that it omits."""
        values = stated.dump_stated()
        stored = self._read_values(values)
        if "model" in values.get("judge", {}):
            stored.pop("judge", None)  # another judge must not inherit this one's endpoint or prices
        if values.get("judge", {}).keys() & {"input_price", "output_price"}:
            stored.get("judge", {}).pop("price", None)
        for name, value in stored.items():
            values[name] = value | values.get(name, {}) if isinstance(value, dict) else values.get(name, value)
        return load_settings(**values)

    def merge_caps(self, stated: Settings) -> Settings:
        """As `merge`, for the caps alone: they bind every command that writes to the ledger."""
        record = self._journal.get("latest")
        manifest = None if record else self._read_latest_manifest()
        stored = record.values if record else manifest.settings if manifest else {}
        omitted = {name: stored.get(name) for name in CAPS if name not in stated.model_fields_set}
        return stated.model_copy(update=load_settings(**omitted).model_dump(include=set(omitted)))

    def save(self, settings: Settings) -> None:
        """Record the result of `merge`. The caller holds the store's write lock."""
        values = {name: value for name, value in settings.dump_stated().items() if name in REMEMBERED}
        values["preset"] = settings.preset
        defaults = PRESETS[settings.preset]
        chosen = values.get("models", {}).items()
        values["models"] = {role: _make_absolute(name) for role, name in chosen if name != defaults[role]}
        record = SettingsRecord(values=values)
        if endpoint := values.get("judge", {}).pop("endpoint", None):
            record = SettingsRecord(values=values, endpoint_hash=compute_stable_hash(endpoint))
            endpoint_file = _get_endpoint_file(compute_stable_hash(endpoint))
            endpoint_file.parent.mkdir(parents=True, exist_ok=True)
            endpoint_file.write_text(endpoint)
        if record != self._journal.get("latest"):
            self._journal.write(record)

    def _read_values(self, stated: dict[str, Any]) -> dict[str, Any]:
        if record := self._journal.get("latest"):
            values = record.model_dump()["values"]
            if record.endpoint_hash and not stated.get("judge", {}).keys() & {"model", "endpoint"}:
                values["judge"]["endpoint"] = self._read_endpoint(record.endpoint_hash)
            return values
        if manifest := self._read_latest_manifest():
            return self._infer_values(manifest, stated)
        return {}

    def _read_endpoint(self, endpoint_hash: str) -> str:
        try:
            return _get_endpoint_file(endpoint_hash).read_text()
        except FileNotFoundError:
            raise UsageError(
                f"{self._store} has a judge whose endpoint this machine has not seen. "
                "State judge.endpoint once with --config, or turn the judge off with `judge: none`."
            ) from None

    def _read_latest_manifest(self) -> Manifest | None:
        names = list_version_names(self._store) if self._store.exists(MARKER_FILE) else []
        return read_manifest(self._store, names[-1]) if names else None

    def _infer_values(self, manifest: Manifest, stated: dict[str, Any]) -> dict[str, Any]:
        """For a store with versions and no settings record. A manifest holds no endpoint and no local path."""
        published = load_settings(**{name: manifest.settings.get(name) for name in REMEMBERED})
        values = published.model_dump(include=set(REMEMBERED), exclude_defaults=True)
        values["preset"] = published.preset
        defaults = PRESETS[published.preset]
        names = {role: version.partition(" (")[0] for role, version in manifest.models.items()}  # less the precision
        values["models"] = {role: name for role, name in names.items() if name != defaults[role]}
        missing = [
            f"models.{role} ({name})"
            for role, name in values["models"].items()
            if "@" in name and role not in stated.get("models", {})
        ]
        if published.judge.model and "model" not in stated.get("judge", {}):
            missing.append(f"the judge section ({published.judge.model}; `judge: none` turns it off)")
        if missing:
            raise UsageError(
                f"{manifest.version} of {self._store} was built with settings that the store does not hold. "
                f"State them once with --config: {', '.join(missing)}."
            )
        return values


def _get_endpoint_file(endpoint_hash: str) -> Path:
    return get_work_root() / "judge-endpoints" / compute_stable_hash(endpoint_hash)


def _make_absolute(model_name: str) -> str:
    """A later build may start in another working directory."""
    return str(find_local_model(model_name) or model_name)
