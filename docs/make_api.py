"""Write docs/api.md from the docstrings: python docs/make_api.py. A test fails while the page is out of date."""

import inspect
import re
import textwrap
from pathlib import Path

import landloom as ll
from landloom.report.page import Page
from landloom.studies.frame import Result, Study

PAGE = Path(__file__).with_name("api.md")
HEAD = """# API reference

`import landloom as ll` gives every name here. The page is made from the docstrings by `python docs/make_api.py`.
For the command line, see `landloom --help` and `landloom COMMAND --help`.
"""
VERBS = "search stack composite write dry_run open features sample zonal evaluate predict export info cluster"
SECTION_MARKS = re.compile(r"Args:|Parameters|-+")


def sections():
    """Each section's title, and its objects by the names that users type."""
    modules = [name for name in ll.__all__ if inspect.ismodule(getattr(ll, name))]
    others = sorted(set(ll.__all__) - {*modules, *VERBS.split()})
    yield "Verbs", {f"ll.{name}": getattr(ll, name) for name in VERBS.split()}
    for name in modules:
        module = getattr(ll, name)
        members = {member: getattr(module, member) for member in module.__all__}
        fresh = {member: it for member, it in members.items() if it is not getattr(ll, member, None) and callable(it)}
        yield f"ll.{name}", {f"ll.{name}.{member}": it for member, it in fresh.items()}
    placed = {f"{cls.__module__}.{cls.__name__}": cls for cls in (Page, Result, Study)}
    yield "Other names", {f"ll.{name}": getattr(ll, name) for name in others} | placed


def signature(name, it):
    """Without annotations, and wrapped to the page."""
    if inspect.isabstract(it) or (inspect.isclass(it) and issubclass(it, Exception)):
        return ""
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(it).parameters.values() if p.name != "self"]
    text = f"{name}{inspect.Signature(bare)}".replace("<factory>", "...")
    text = textwrap.fill(text, 110, subsequent_indent="    ", break_on_hyphens=False)
    return f"```py\n{text}\n```"


def markdown(docstring):
    """Paragraphs as they are, and the entries that explain arguments as a list."""
    summary, _, rest = docstring.partition("\n\n")
    lines = [summary, ""]
    for line in rest.splitlines():
        if entry := re.fullmatch(r"(?: {4})?(\*{0,2}[a-z_]\w*(?:, \w+)*)(?:: (.*)|(?<!\.))", line):
            lines.append(f"- `{entry[1]}`: {entry[2] or ''}".rstrip())
        elif not SECTION_MARKS.fullmatch(line):
            lines.append(f"  {line.strip()}" if line.startswith(" ") else line)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def members(name, cls):
    """A class's own documented methods and properties."""
    short = name.rpartition(".")[2]
    for member, it in vars(cls).items():
        if not member.startswith("_") and (inspect.isfunction(it) or isinstance(it, property)) and it.__doc__:
            called = "" if isinstance(it, property) else signature(member, it)
            yield from (f"#### {short}.{member}", called, markdown(inspect.getdoc(it)))


def reference():
    parts = [HEAD.strip()]
    for title, objects in sections():
        links = (f"[{name.rpartition('.')[2]}](#{name.replace('.', '').lower()})" for name in objects)
        parts += [f"## {title}", textwrap.fill(", ".join(links), 120, break_on_hyphens=False)]
        for name, it in objects.items():
            parts += [f"### {name}", signature(name, it), markdown(inspect.getdoc(it) or "")]
            parts += members(name, it) if inspect.isclass(it) else []
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
