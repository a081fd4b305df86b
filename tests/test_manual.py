"""The manual's code runs and prints what the pages show, and its links and signatures hold.

A page runs from top to bottom in an empty folder: `pycon` blocks in one Python session, and
`console` blocks in bash. `python -m tests.test_manual PAGE...` rewrites the pages' outputs.
Of one that holds `...`, it rewrites only the decimal fractions.
"""

import doctest
import inspect
import math
import os
import re
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from types import ModuleType

import pytest

import streamoom as so

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
DECIMAL = re.compile(r"(\d+\.\d+)")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
# A fitted model's figures vary with the processor. Guides and commands show them as printed, and
# there a decimal fraction may be off by 15%, or by 0.03.
ROUGHLY = doctest.register_optionflag("ROUGHLY")
# `tail -F` would never end.
ALIASES = f"""set -o pipefail
python() {{ "{sys.executable}" "$@"; }}
streamoom() {{ python -m streamoom "$@"; }}
tail() {{ cat "${{@: -1}}"; }}
"""


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def shell(command):
    done = subprocess.run(
        ["bash", "-c", ALIASES + command],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    print(done.stdout, end="")
    done.check_returncode()


def examples(page):
    """Each statement or command, with the number of the line on which its output begins."""
    text = read(page)
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        top = text.count("\n", 0, block.start(2))
        if language == "pycon":
            for example in doctest.DocTestParser().get_examples(code):
                example.lineno += top + example.source.count("\n")
                example.options[ROUGHLY] = "guides" in page
                yield example
        elif language == "console":
            for command in COMMAND.finditer(code):
                line = top + code.count("\n", 0, command.start(2))
                source = f"_shell({command[1]!r})"
                yield doctest.Example(source, command[2], lineno=line, options={ROUGHLY: True})


def figures(want, got):
    """The decimal fractions in `got`, if apart from them it is `want`. Otherwise None."""
    pieces = DECIMAL.split(" ".join(want.split()))[::2]
    pattern = DECIMAL.pattern.join(".*?".join(map(re.escape, each.split("..."))) for each in pieces)
    match = re.fullmatch(pattern, " ".join(got.split()))
    return match and match.groups()


class Checker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        if not optionflags & ROUGHLY:
            return super().check_output(want, got, optionflags)
        found = figures(want, got)
        return found is not None and all(
            math.isclose(float(a), float(b), rel_tol=0.15, abs_tol=0.03)
            for a, b in zip(DECIMAL.findall(want), found, strict=True)
        )


class Runner(doctest.DocTestRunner):
    def run_page(self, page):
        self.printed = []
        test = doctest.DocTest(list(examples(page)), {}, page, page, 0, None)
        # A real module, so that the page's classes can be pickled as a user's can.
        module = sys.modules["manual_page"] = ModuleType("manual_page")
        module._shell, test.globs = shell, vars(module)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            return self.run(test)

    def report_success(self, out, test, example, got):
        self.printed.append((example, got))

    def report_failure(self, out, test, example, got):
        self.printed.append((example, got))
        super().report_failure(out, test, example, got)


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))])
def test_the_code_prints_what_the_page_shows(page):
    assert Runner(Checker(), verbose=False, optionflags=FLAGS).run_page(page).failed == 0


@pytest.mark.parametrize(
    ("got", "passes"),
    [("a 2.1 0.07", True), ("a 2.5 0.05", False), ("a 2.0 0.09", False), ("b 2.0 0.05", False)],
)
def test_only_close_figures_pass_as_rough(got, passes):
    assert Checker().check_output("a 2.0 0.05", got, ROUGHLY) == passes
    assert not Checker().check_output("a 2.0 0.05", got, FLAGS)


def test_no_code_is_left_out():
    """CI runs the README's tests and tests/spark runs Spark's code. Benchmarks take too long."""
    blocks = {(page, block[1]) for page in PAGES for block in BLOCK.finditer(read(page))}
    others = {page for page, language in blocks if language not in ("pycon", "console")}
    assert others <= {"README.md", "docs/benchmarks.md", "docs/spark.md"}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    def exists(link):
        name, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / name) if name else ROOT / page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", read(target), re.M)
        return anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]

    links = re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", read(page)))
    assert [link for link in links if not exists(link)] == []


def test_the_reference_gives_the_true_parameters_and_defaults():
    calls = re.findall(r"^\| `(\w+)\((.*?)\)`", read("docs/reference.md"), re.M)
    public = [(name, shown) for name, shown in calls if name in so.__all__]
    assert len(public) > 15
    for name, shown in public:
        true = inspect.signature(getattr(so, name)).parameters.values()
        stated = inspect.signature(eval(f"lambda {shown}: None")).parameters.values()
        for a, b in zip(stated, true, strict=True):
            assert (a.name, a.kind) == (b.name, b.kind), name
            assert a.default in (b.default, ...), (name, a.name)


def rewrite(page):
    runner = Runner(Checker(), verbose=False, optionflags=FLAGS)
    runner.run_page(page)
    lines = read(page).splitlines(keepends=True)
    for example, got in reversed(runner.printed):
        if "..." in example.want:
            pieces = DECIMAL.split(example.want)
            pieces[1::2] = figures(example.want, got) or pieces[1::2]
            got = "".join(pieces)
        lines[example.lineno : example.lineno + example.want.count("\n")] = [got]
    (ROOT / page).write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        rewrite(argument)
