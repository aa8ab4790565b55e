import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]


def imports_published(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    imports = (ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
    return any("published" in line.lower().replace(".", " ").split() for line in imports)


def test_nothing_that_measures_can_see_the_published_numbers():
    sources = [
        path
        for package in ("convcp", "corerbf", "experiments")
        for path in (ROOT / package).rglob("*.py")
    ]
    assert list(filter(imports_published, sources)) == [ROOT / "experiments/framework/context.py"]
