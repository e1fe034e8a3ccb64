"""A fake lakeFS server with one repository, following its OpenAPI description. Pages are small to test pagination."""

import base64
import hashlib
import json
import re
import threading
import uuid
from urllib.parse import parse_qsl, unquote, urlsplit

from .server import LocalServer

REPOSITORY = "datasets"
KEY_ID = "AKIAIOSFOLKFSSAMPLES"
SECRET = "lakefs-secret-0123456789"
PAGE_SIZE = 3


class RequestError(Exception):
    pass


def diff_files(left, right):
    change_types = {(False, True): "added", (True, False): "removed", (True, True): "changed"}
    paths = (path for path in left.keys() | right.keys() if left.get(path) != right.get(path))
    return {
        path: {"path": path, "path_type": "object", "type": change_types[path in left, path in right]} for path in paths
    }


def paginate(entries, query):
    matching_keys = sorted(
        key for key in entries if key.startswith(query.get("prefix", "")) and key > query.get("after", "")
    )
    page_keys = matching_keys[: min(int(query.get("amount", 100)), PAGE_SIZE)]
    has_more = len(matching_keys) > len(page_keys)
    pagination = {
        "has_more": has_more,
        "next_offset": page_keys[-1] if has_more else "",
        "results": len(page_keys),
        "max_per_page": PAGE_SIZE,
    }
    return 200, {"pagination": pagination, "results": [entries[key] for key in page_keys]}


def make_object_stats(path, data):
    fields = {"physical_address": "local://x", "checksum": hashlib.md5(data[:999]).hexdigest(), "mtime": 0}
    return {"path": path, "path_type": "object", "size_bytes": len(data), **fields}


class FakeLakeFs(LocalServer):
    """`get_fault(method, path)` may return an error status, or "lost" to apply the request and drop the response."""

    def __init__(self):
        super().__init__()
        self.commits = {"root": {"files": {}, "parents": [], "message": "Repository created"}}
        self.heads = {"main": "root"}
        self.staged = {"main": {}}
        self.tags = {}
        self.get_fault = lambda *_: None
        self._lock = threading.Lock()

    def respond(self, request):
        url = urlsplit(request.path)
        if request.headers["authorization"] != f"Basic {base64.b64encode(f'{KEY_ID}:{SECRET}'.encode()).decode()}":
            return 401, {"message": "error authenticating request"}
        fault = self.get_fault(request.command, unquote(request.path))
        if isinstance(fault, int):
            return fault, {"message": "injected fault"}
        repository, *parts = unquote(url.path).removeprefix("/api/v1/repositories/").split("/")
        try:
            self.check_request(repository == REPOSITORY, 404, "repository not found")
            with self._lock:
                response = self.route_request(request, parts, dict(parse_qsl(url.query)))
        except RequestError as error:
            response = error.args
        return None if fault else response

    def route_request(self, request, parts, query):
        match request.command, *parts:
            case "GET", ("branches" | "tags") as ref_type:
                refs = self.heads if ref_type == "branches" else self.tags
                return paginate({name: {"id": name, "commit_id": commit} for name, commit in refs.items()}, query)
            case "POST", "branches":
                name, source = map(json.loads(request.body).get, ("name", "source"))
                self.check_request(re.fullmatch(r"\w[-\w]*", name, re.ASCII), 400, "invalid branch name")
                commit = self.resolve_commit(source)
                self.check_request(name not in self.heads, 409, "branch already exists")
                self.heads[name] = commit
                self.staged[name] = dict(self.commits[commit]["files"])
                return 201, commit.encode(), {"content-type": "text/html"}
            case "POST", "tags":
                name, ref = map(json.loads(request.body).get, ("id", "ref"))
                self.check_request(name not in self.tags, 409, "tag already exists")
                self.tags[name] = self.resolve_commit(ref)
                return 201, {"id": name, "commit_id": self.tags[name]}
            case "DELETE", "tags", name:
                self.check_request(self.tags.pop(name, None), 404, "tag not found")
                return 204, b""
            case method, "branches", name, *rest:
                self.check_request(name in self.heads, 404, "branch not found")
                return self.handle_branch_request(request, [method, *rest], name, query)
            case "GET", "refs", left, "diff", right:
                base = self.get_merge_base(left, right)
                source_files = self.commits[self.resolve_commit(right)]["files"]
                return paginate(diff_files(base, source_files), query)
            case "POST", "refs", source, "merge", branch:
                return self.merge_branch(source, branch)
            case "GET" | "HEAD", "refs", ref, "objects", *rest:
                return self.read_objects(request, rest, self.get_files(ref), query)
        return 501, {"message": "not implemented by the fake server"}

    def handle_branch_request(self, request, route, name, query):
        files = self.staged[name]
        match route:
            case ["GET"]:
                return 200, {"id": name, "commit_id": self.heads[name]}
            case ["DELETE"]:
                del self.heads[name], self.staged[name]
                return 204, b""
            case "GET", "diff":
                return paginate(self.list_uncommitted(name), query)
            case "POST", "objects":
                is_exclusive = request.headers["if-none-match"] == "*"
                self.check_request(not is_exclusive or query["path"] not in files, 412, "path already exists")
                files[query["path"]] = request.body
                return 201, make_object_stats(query["path"], request.body)
            case "DELETE", "objects":
                self.check_request(files.pop(query["path"], None) is not None, 404, "not found")
                return 204, b""
            case "POST", "commits":
                self.check_request(self.list_uncommitted(name), 400, "commit: no changes")
                message = json.loads(request.body)["message"]
                commit = self.create_commit(name, message)
                fields = {"committer": "admin", "message": message, "creation_date": 0, "meta_range_id": ""}
                return 201, {"id": commit, "parents": self.commits[commit]["parents"], **fields}

    def read_objects(self, request, rest, files, query):
        if rest == ["ls"]:
            entries = {}
            depth = len(query.get("prefix", ""))
            for path, data in files.items():
                directory = path[: path.find("/", depth) + 1] if query.get("delimiter") else ""
                entries[directory or path] = make_object_stats(directory or path, data) | (
                    {"path_type": "common_prefix"} if directory else {}
                )
            return paginate(entries, query)
        self.check_request(query["path"] in files, 404, "not found")
        data = files[query["path"]]
        headers = {"content-type": "application/octet-stream"}
        if rest == ["stat"]:
            return 200, make_object_stats(query["path"], data)
        if not request.headers["range"]:
            return 200, data, headers
        start, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers["range"]).groups())
        self.check_request(start < len(data), 416, "requested range not satisfiable")
        return 206, data[start : last + 1], headers | {"content-range": f"bytes {start}-{last}/{len(data)}"}

    def merge_branch(self, source, branch):
        base = self.get_merge_base(source, branch)
        source_files = self.commits[self.resolve_commit(source)]["files"]
        target_files = self.get_files(branch)
        self.check_request(not self.list_uncommitted(branch), 400, "uncommitted changes (dirty branch)")
        changes = diff_files(base, source_files)
        self.check_request(changes, 400, "no changes")
        if any(target_files.get(path) not in (base.get(path), source_files.get(path)) for path in changes):
            return 409, {"reference": ""}
        merged = target_files | {path: source_files.get(path) for path in changes}
        self.staged[branch] = {path: data for path, data in merged.items() if data is not None}
        return 200, {"reference": self.create_commit(branch, f"Merge {source}", self.resolve_commit(source))}

    def create_commit(self, branch, message, *other_parents):
        commit = {
            "files": dict(self.staged[branch]),
            "parents": [self.heads[branch], *other_parents],
            "message": message,
        }
        name = uuid.uuid4().hex
        self.commits[name] = commit
        self.heads[branch] = name
        return name

    def resolve_commit(self, ref):
        commit = self.heads.get(ref) or self.tags.get(ref) or ref
        self.check_request(commit in self.commits, 404, "not found")
        return commit

    def get_files(self, ref):
        return self.staged[ref] if ref in self.staged else self.commits[self.resolve_commit(ref)]["files"]

    def list_uncommitted(self, branch):
        return diff_files(self.commits[self.heads[branch]]["files"], self.staged[branch])

    def get_merge_base(self, *refs):
        """Return the files of the latest common ancestor of `refs`."""
        ancestor_sets = [{self.resolve_commit(ref)} for ref in refs]
        for name, commit in reversed(self.commits.items()):
            if all(name in ancestors for ancestors in ancestor_sets):
                return commit["files"]
            for ancestors in ancestor_sets:
                ancestors.update(commit["parents"] if name in ancestors else ())

    @staticmethod
    def check_request(condition, status, message):
        if not condition:
            raise RequestError(status, {"message": message})
