"""Lists what the libraries promise their users, one promise a line, from rustdoc's JSON.

    public_api.py record DOC_FOLDER LISTING      writes a new listing
    public_api.py check DOC_FOLDER LISTING...    exits 1 if a line of a listing no longer holds

A line names items by their public paths alone, so an item may move to another module or crate.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import Any

Json = Any
# The path under which an item is defined, whatever its public ones.
Definition = tuple[str, ...] | None

# The compiler implements these, and stable Rust cannot name them.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


def tagged(value: Json) -> tuple[str, Json]:
    """Splits one of serde's enums into its variant and its contents."""
    variants: dict[str, Json] = {value: None} if isinstance(value, str) else value
    return next(iter(variants.items()))


def listed(items: Iterable[str], brackets: str = "<>") -> str:
    text = ", ".join(item for item in items if item)
    return f"{brackets[0]}{text}{brackets[1]}" if text or brackets != "<>" else ""


class Crate:
    def __init__(self, file: Path) -> None:
        document = json.loads(file.read_text())
        self.items = {int(id): item for id, item in document["index"].items()}
        self.definitions = {int(id): tuple(at["path"]) for id, at in document["paths"].items()}
        self.root = self.items[document["root"]]


class Workspace:
    def __init__(self, folder: str) -> None:
        self.crates = [Crate(file) for file in sorted(Path(folder).glob("*.json"))]
        # A macro or function may share its path with a module, so a path has a list of items.
        self.defined: dict[Definition, list[tuple[Crate, Json]]] = {}
        for crate in self.crates:
            for id, item in crate.items.items():
                if id in crate.definitions and item["crate_id"] == 0:
                    self.defined.setdefault(crate.definitions[id], []).append((crate, item))
        self.exports = [
            export
            for crate in self.crates
            for export in self.walk(crate.root["name"], crate, crate.root)
        ]

    def walk(self, path: str, crate: Crate, module: Json) -> Iterator[tuple[str, Crate, Json]]:
        """Yields (public path, crate, item) for everything in a module, through re-exports."""
        for item in (crate.items[id] for id in module["inner"]["module"]["items"]):
            name, found, use = item["name"], [(crate, item)], item["inner"].get("use")
            if use and use["id"] in crate.items:
                name, found = use["name"], [(crate, crate.items[use["id"]])]
            elif use:
                name, found = use["name"], self.defined.get(crate.definitions.get(use["id"]), [])
            for owner, target in found:
                is_module = "module" in target["inner"]
                if not (use and use["is_glob"]):
                    yield f"{path}::{name}", owner, target
                    if is_module:
                        yield from self.walk(f"{path}::{name}", owner, target)
                elif is_module:
                    yield from self.walk(path, owner, target)

    def promises(self, released: Set[str] = frozenset()) -> set[str]:
        """An item with several public paths goes by the one that it has in `released`."""
        known = {line.split()[0] for line in released}
        names: dict[Definition, str] = {}
        for path, crate, item in sorted(self.exports, key=lambda at: (at[0] not in known, at[0])):
            names.setdefault(crate.definitions.get(item["id"]), path)
        return {
            line
            for path, crate, item in self.exports
            for line in Describer(crate, names, item).describe(path, item)
        }


class Describer:
    """Writes one public item's promises. It leaves out lifetimes and the names of arguments."""

    def __init__(self, crate: Crate, names: dict[Definition, str], item: Json) -> None:
        self.crate = crate
        self.names = names
        self.own_name = names[crate.definitions.get(item["id"])]

    def describe(self, path: str, item: Json) -> Iterator[str]:
        kind, inner = tagged(item["inner"])
        if kind == "function":
            yield f"{path} is {self.function(inner)}"
            if inner["header"]["is_const"]:
                yield f"{path} is const"
        elif kind in ("constant", "assoc_const", "static", "type_alias", "assoc_type"):
            yield f"{path} is {kind} {self.type(inner['type'])}".rstrip()
        elif kind == "struct_field":
            yield f"{path} is field {self.type(inner)}"
        elif kind in ("struct", "variant"):
            yield from self.record(path, item, kind, inner)
        elif kind == "enum":
            variants = self.members(inner["variants"])
            yield f"{path} is enum{self.generics(inner['generics'])}"
            if "non_exhaustive" not in item["attrs"]:
                yield f"{path} has only {listed(sorted(v['name'] for v in variants), '{}')}"
            yield from self.each(path, variants)
        elif kind == "trait":
            yield from self.trait(path, inner)
        else:
            yield f"{path} is {kind}"
        if kind in ("struct", "enum"):
            for block in self.members(inner["impls"]):
                yield from self.implementation(path, block["inner"]["impl"])

    def members(self, ids: Json) -> list[Json]:
        return [self.crate.items[id] for id in ids if id in self.crate.items]

    def each(self, path: str, members: list[Json]) -> Iterator[str]:
        for member in members:
            yield from self.describe(f"{path}::{member['name']}", member)

    def record(self, path: str, item: Json, kind: str, inner: Json) -> Iterator[str]:
        form, body = tagged(inner["kind"])
        if form == "tuple":
            ids, hides_fields = body, None in body
        elif body:
            ids, hides_fields = body["fields"], body["has_stripped_fields"]
        else:
            ids, hides_fields = [], False
        fields = self.members(ids)
        yield f"{path} is {kind}{self.generics(inner['generics']) if kind == 'struct' else ''}"
        if not hides_fields and "non_exhaustive" not in item["attrs"]:
            names = sorted(field["name"] for field in fields)
            yield f"{path} has only {listed(names, '()' if form == 'tuple' else '{}')}"
        yield from self.each(path, fields)

    def trait(self, path: str, inner: Json) -> Iterator[str]:
        members = self.members(inner["items"])
        required = [
            member["name"] for member in members if not tagged(member["inner"])[1].get("has_body")
        ]
        yield f"{path} is trait{self.generics(inner['generics'])}"
        yield f"{path} requires only {listed(sorted(required) + [self.bounds(inner['bounds'])], '{}')}"
        if inner["is_dyn_compatible"]:
            yield f"{path} is dyn-compatible"
        yield from self.each(path, members)
        for block in self.members(inner["implementations"]):
            yield from self.implementation(path, block["inner"]["impl"])

    def implementation(self, path: str, block: Json) -> Iterator[str]:
        members = self.members(block["items"])
        if not block["trait"]:
            yield from self.each(path, members)
        elif not (block["blanket_impl"] or block["is_negative"]):
            trait = self.path(block["trait"])
            if trait.split("::")[-1] in UNSTABLE_TRAITS:
                return
            types = [
                f" with {member['name']} = {self.type(member['inner']['assoc_type']['type'])}"
                for member in members
                if "assoc_type" in member["inner"]
            ]
            yield f"{path} has impl {trait} for {self.type(block['for'])}{''.join(sorted(types))}"

    def function(self, inner: Json) -> str:
        signature, header = inner["sig"], inner["header"]
        marks = "".join(f"{mark} " for mark in ("unsafe", "async") if header[f"is_{mark}"])
        inputs = [
            ("self: " if name == "self" else "") + self.type(type)
            for name, type in signature["inputs"]
        ]
        generics = self.generics(inner["generics"]) if "generics" in inner else ""
        return f"{marks}fn{generics}{listed(inputs, '()')}{self.output(signature)}"

    def output(self, signature: Json) -> str:
        return f" -> {self.type(signature['output'])}" if signature["output"] else ""

    def generics(self, generics: Json) -> str:
        """A bound reads the same beside its parameter and in a `where` clause."""
        bounds = {}
        for parameter in generics["params"]:
            kind, inner = tagged(parameter["kind"])
            if kind != "lifetime" and not inner.get("is_synthetic"):
                bounds[parameter["name"]] = list(inner.get("bounds", []))
        for kind, inner in map(tagged, generics["where_predicates"]):
            if kind == "bound_predicate":
                bounds.setdefault(self.type(inner["type"]), []).extend(inner["bounds"])
        return listed(f"{name}: {self.bounds(own)}" if own else name for name, own in bounds.items())

    def bounds(self, bounds: Json) -> str:
        words = []
        for kind, inner in map(tagged, bounds):
            if kind == "trait_bound":
                words.append("?" * (inner["modifier"] == "maybe") + self.path(inner["trait"]))
            elif inner == "'static":
                words.append(inner)
        return " + ".join(sorted(words))

    def path(self, path: Json) -> str:
        definition = self.crate.definitions[path["id"]]
        # Other crates move their items between private modules too, and serde and std between crates.
        owner = {"core": "std", "alloc": "std", "serde_core": "serde"}.get(definition[0], definition[0])
        return self.names.get(definition, f"{owner}::{definition[-1]}") + self.arguments(path["args"])

    def arguments(self, arguments: Json) -> str:
        kind, inner = tagged(arguments or "none")
        if kind == "parenthesized":
            return listed(map(self.type, inner["inputs"]), "()") + self.output(inner)
        if kind != "angle_bracketed":
            return ""
        words = [
            self.type(value) if sort == "type" else value["expr"]
            for sort, value in map(tagged, inner["args"])
            if sort in ("type", "const")
        ]
        for constraint in inner["constraints"]:
            sort, value = tagged(constraint["binding"])
            text = self.type(value["type"]) if sort == "equality" else self.bounds(value)
            words.append(f"{constraint['name']} = {text}")
        return listed(words)

    def type(self, type: Json) -> str:
        if type is None:
            return ""
        kind, inner = tagged(type)
        match kind:
            case "generic" if inner == "Self":
                return self.own_name
            case "generic" | "primitive":
                return str(inner)
            case "resolved_path":
                return self.path(inner)
            case "borrowed_ref" | "raw_pointer":
                sign = "*" if kind == "raw_pointer" else "&"
                lifetime = "'static " if inner.get("lifetime") == "'static" else ""
                mutable = "mut " if inner["is_mutable"] else ""
                return sign + lifetime + mutable + self.type(inner["type"])
            case "tuple":
                return listed(map(self.type, inner), "()")
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                return "dyn " + " + ".join(sorted(self.path(at["trait"]) for at in inner["traits"]))
            case "function_pointer":
                return self.function(inner)
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
        raise ValueError(f"rustdoc gave an unknown kind of type: {kind}")


def check(workspace: Workspace, listing: Path) -> bool:
    """Prints each broken promise, and returns true if there is none."""
    released = set(listing.read_text().splitlines())
    now = workspace.promises(released)
    for line in sorted(released - now):
        print(f"{listing}: gone or changed: {line}", file=sys.stderr)
        for other in sorted(now - released):
            if other.split()[:3] == line.split()[:3] or other.split("(")[0] == line.split("(")[0]:
                print(f"    now: {other}", file=sys.stderr)
    return released <= now


def main(action: str, folder: str, *names: str) -> int:
    workspace, listings = Workspace(folder), [Path(name) for name in names]
    if action == "check":
        return 0 if all([check(workspace, listing) for listing in listings]) else 1
    listings[0].parent.mkdir(parents=True, exist_ok=True)
    lines = sorted(workspace.promises())
    # A release's listing is never replaced.
    with listings[0].open("x") as file:
        file.writelines(f"{line}\n" for line in lines)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
