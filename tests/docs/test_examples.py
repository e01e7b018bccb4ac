"""The manual's examples run, its commands exist and its links lead somewhere."""

import ast
import re
import socket
from pathlib import Path

import pytest
import typer.main

from landloom.cli import build
from support.demo import demo_folder, in_demo  # noqa: F401

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(?P<skip><!-- not run -->\s*)?^```(?P<language>\w*)\n(?P<code>.*?)^```$", re.M | re.S)


def blocks(page):
    return list(BLOCK.finditer(page.read_text()))


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.fixture
def offline(monkeypatch):
    """An example that needs a live service fails here, before it can reach one."""
    resolve = socket.getaddrinfo

    def local_only(host, *arguments, **options):
        if host not in (None, "", "localhost", "127.0.0.1", "::1", socket.gethostname()):
            pytest.fail(f"An example asks for {host}. Put the line <!-- not run --> above it.")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)


@each([page for page in PAGES if any(block["language"] == "python" for block in blocks(page))])
@pytest.mark.usefixtures("in_demo", "offline")
def test_python_blocks_run_in_order(page):
    names = {"__name__": "example"}
    for block in blocks(page):
        if block["language"] == "python":
            # Blank lines in front make a traceback point at the page's own line.
            source = "\n" * block.string.count("\n", 0, block.start("code")) + block["code"]
            code = compile(source, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if not block["skip"]:
                exec(code, names)


@each(PAGES)
def test_commands_and_their_options_exist(page):
    commands = typer.main.get_command(build()).commands
    shell = "\n".join(block["code"] for block in blocks(page) if block["language"] in ("", "sh", "bash", "console"))
    for name, rest in re.findall(r"^(?:\$ |uv run )?landloom +([a-z]+)(.*)", shell.replace("\\\n", " "), re.M):
        assert name in commands
        command = getattr(commands[name], "commands", {}).get("".join(rest.split()[:1]), commands[name])
        known = {spelling for option in command.params for spelling in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"(?<= )--[\w-]+", re.split(r" #| \| | && ", rest)[0])) <= known | {"--help"}, name + rest


@each(PAGES)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
