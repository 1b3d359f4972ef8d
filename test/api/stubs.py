"""Usage: stubs.py describe FOLDER | compare RECORDED PRESENT

Prints the public names of the package in FOLDER as an archive of stubs, or what breaks between two folders of such stubs.
griffe only reads the source, so neither the library nor torch is needed.
"""

import sys
from collections.abc import Iterator

import griffe

PACKAGE = "muster"
# They change how a method is called.
DECORATORS = ("classmethod", "staticmethod")
UNPROMISED = ("__all__", "__dir__", "__post_init__", "__reduce__", "__repr__", "__slots__")
# Users are given these, and never call their constructors, which may therefore change. So it is with all in _info.py.
GIVEN = """
    Actor ActorInfo Actors Arrival Cache Checkpoint Client Departure GPU Job Link Listing LocalCluster Method MethodOfAll
    PlacementGroup ProcessGroup Publication RankDevice Result Share Ticket Worker
"""


def load(folder: str) -> griffe.Module:
    return griffe.load(PACKAGE, search_paths=[folder], try_relative_path=False, allow_inspection=False)


def public(holder: griffe.Module | griffe.Class) -> Iterator[tuple[str, griffe.Object]]:
    """A class's members include those that it inherits, so it does not matter which of its bases has them."""
    given = holder.name in GIVEN.split() or holder.module.name == "_info"
    for name, member in sorted(holder.all_members.items()):
        if member.is_public and name not in UNPROMISED and not (given and name == "__init__"):
            yield name, member.final_target if member.is_alias else member


def ancestors(cls: griffe.Class) -> list[str]:
    """Names all that isinstance() and except accept for it, so that a class can be put between it and one of them."""
    own = cls.mro()
    foreign = [str(base) for each in (cls, *own) for base in each.bases if not base.canonical_path.startswith(PACKAGE + ".")]
    exported = {member.path for module in modules(cls.package) for _, member in public(module)}
    return [base.name for base in own if base.path in exported] + list(dict.fromkeys(foreign))


def signature(function: griffe.Function) -> str:
    kind, words = griffe.ParameterKind, []
    kinds = [parameter.kind for parameter in function.parameters]
    for index, parameter in enumerate(function.parameters):
        stars = {kind.var_positional: "*", kind.var_keyword: "**"}.get(parameter.kind, "")
        if parameter.kind is kind.keyword_only and kind.keyword_only not in kinds[:index] and kind.var_positional not in kinds:
            words.append("*")
        annotation = f": {parameter.annotation}" if parameter.annotation else ""
        default = "" if stars or parameter.default is None else f" = {parameter.default}"
        words.append(stars + parameter.name + annotation + default)
        if parameter.kind is kind.positional_only and kind.positional_only not in kinds[index + 1 :]:
            words.append("/")
    return f"({', '.join(words)})" + (f" -> {function.returns}" if function.returns else "")


def declarations(holder: griffe.Module | griffe.Class, indent: str = "") -> Iterator[str]:
    for name, member in public(holder):
        if member.is_class:
            bases = ", ".join(ancestors(member))
            yield f"{indent}class {name}{f'({bases})' if bases else ''}:"
            yield from list(declarations(member, indent + "    ")) or [indent + "    ..."]
        elif member.is_function:
            yield from (f"{indent}@{label}" for label in DECORATORS if label in member.labels)
            yield f"{indent}{'async ' if 'async' in member.labels else ''}def {name}{signature(member)}: ..."
        elif not member.is_module:
            yield f"{indent}{name}: {getattr(member, 'annotation', None) or 'Any'}"


def modules(module: griffe.Module) -> Iterator[griffe.Module]:
    yield module
    for _, member in public(module):
        if member.is_module:
            yield from modules(member)


def describe(folder: str) -> None:
    print("The Python package's public names, as stubs for griffe. `make api` writes it.\n")
    for module in modules(load(folder)):
        print(f"-- {module.path.replace('.', '/')}/__init__.py --", *declarations(module), sep="\n")


def compare(recorded: str, present: str) -> None:
    for breakage in griffe.find_breaking_changes(load(recorded), load(present)):
        old = breakage.old_value
        detail = old.name if isinstance(old, griffe.Parameter) else ", ".join(map(str, old)) if isinstance(old, list) else ""
        print(f"{breakage.obj.path}{f'({detail})' if detail else ''}: {breakage.kind.value}")


if __name__ == "__main__":
    {"describe": describe, "compare": compare}[sys.argv[1]](*sys.argv[2:])
