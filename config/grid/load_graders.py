"""From a grid's `graders` entries to their specs, with their members and judges."""

from typing import Any

from ...common.errors import Problems, quoted
from ..case import texts_of
from ..formats.yamlfile import KeyPath
from ..specs import COMPOSED, JUDGED, GraderSpec, free_name
from . import schema
from .grader_entries import HANDED_DOWN, MAX_DEPTH, GridGrader, as_option, as_value, member_name
from .load_models import ModelLoader
from .loaded import GridModel
from .loading import Loading


class GraderLoader:
    def __init__(self, grid: Loading, models: ModelLoader) -> None:
        self._grid, self._models = grid, models

    def grader(
        self, entry: schema.GraderEntry, path: KeyPath, within: str | None = None, above: dict[str, Any] | None = None
    ) -> GridGrader:
        """A member is `within` a grader of that type, and takes from `above` the keys that it does not set."""
        options, written = {}, dict(entry.model_extra or {})
        own: dict[str, Any] = {"where": {} if within else self._where(entry, written, path)}
        key_places = {key: self._grid.place(*path, key) for key in (*entry.model_fields_set, *written)}
        common = (above or {}) | entry.model_dump(include=set(HANDED_DOWN), exclude_none=True)
        if "value" in written:  # any but a judge keeps it among its options too, in case it is a plug-in's own
            common["value"] = written.pop("value") if entry.type in (*JUDGED, *COMPOSED) else written["value"]
        own |= self._as_member(entry, written, path, within)
        judge = self._models.judge(written.pop("model", None), (*path, "model")) if entry.type in JUDGED else None
        if entry.type in JUDGED and isinstance(written.get("rubric"), dict):
            written["rubric"] = self._grid.variable(written["rubric"], (*path, "rubric")) or " "
        if entry.type in JUDGED and "value" not in key_places and "expected" not in str(written.get("rubric")):
            common.pop("value", None)  # which is meant for the other members
        members = self._members(entry.type, written.pop("of", None), path, common) if entry.type in COMPOSED else ()
        if entry.type in COMPOSED:
            common = {"grade_truncated": common.get("grade_truncated", False)}
        for key, value in (written | {key: common[key] for key in ("value",) if key in common}).items():
            try:
                options |= {key: as_option(value)} if key in written else {}
                common |= {key: as_value(value, entry.type)} if key == "value" else {}
            except ValueError as error:
                self._grid.add((*path, key), f"{quoted(key)} {error}.")
        if entry.type == "json" and "schema" in options:
            options["schema"] = self._grid.grader_schema(options["schema"], (*path, "schema"))
        spec = GraderSpec(name=entry.name or entry.type, type=entry.type, options=options, **own, **common)
        return GridGrader(spec, self._grid.place(*path), key_places, judge, members)

    def _as_member(
        self, entry: schema.GraderEntry, written: dict[str, Any], path: KeyPath, within: str | None
    ) -> dict[str, Any]:
        """Takes `not` and `weight` out of the options."""
        negated = written.pop("not", False)
        if not isinstance(negated := as_option(negated) if isinstance(negated, str) else negated, bool):
            self._grid.add((*path, "not"), "`not` must be true or false, as in {type: contains, value: x, not: true}.")
        if within and entry.grade_truncated is not None:
            self._grid.add((*path, "grade_truncated"), "`grade_truncated` holds for a whole view. Move it up there.")
        weighed = {"weight": written.pop("weight")} if within == "mean" and "weight" in written else {}
        found = self._grid.section(schema.WeightEntry, weighed, path)
        return {"negated": bool(negated), "weight": found.weight if found else 1}

    def _members(self, kind: str, listed: Any, path: KeyPath, common: dict[str, Any]) -> tuple[GridGrader, ...]:
        if not (listed and isinstance(listed, list)):
            message = f"`{kind}` needs `of`, a list of graders, as in [number, {{type: contains, value: refund}}]."
            self._grid.add((*path, "of") if listed else path, message)
            return ()
        if path.count("of") >= MAX_DEPTH:
            self._grid.add(path, f"graders nest at most {MAX_DEPTH} deep. Flatten some of them.")
            return ()
        found = self._grid.section(schema.MembersEntry, {"of": listed}, path)
        entries, members = found.of if found else [], []
        taken = {each.name for each in entries}
        for index, entry in enumerate(entries):
            member = self.grader(entry, (*path, "of", index), kind, common)
            if entry.name is None:
                name = free_name(member_name(member.spec, "value" in (entry.model_extra or {})), taken)
                member = member.with_spec(name=name)
                taken.add(name)
            members.append(member)
        refuse_repeated_names(self._grid.problems, members, "member")
        return tuple(members)

    def _where(self, entry: schema.GraderEntry, written: dict[str, Any], path: KeyPath) -> dict[str, list[str]]:
        """Takes it out of the options, if the entry shares its name. Alone, it may be a plug-in's own option."""
        names = [each.name or each.type for each in self._grid.settings.graders or ()]
        if "where" not in written or names.count(entry.name or entry.type) == 1:
            return {}
        part = self._grid.section(schema.PartEntry, {"where": written.pop("where")}, path)
        return {name: texts_of(values) for name, values in part.where.items()} if part else {"": []}


def refuse_repeated_names(problems: Problems, entries: list[GridModel] | list[GridGrader], kind: str) -> None:
    seen: dict[str, GridModel | GridGrader] = {}
    for entry in entries:
        first = seen.setdefault(entry.spec.name, entry)
        are_parts = all(isinstance(each, GridGrader) and each.spec.where for each in (first, entry))
        if first is not entry and not are_parts:
            message = f"the {kind} at {first.place} is also called {quoted(entry.spec.name)}. Give one of them a `name`"
            message += ", or each a `where` to make them one view." if kind == "grader" else "."
            problems.add(entry.place, message, f"{first.place} {entry.place}")
