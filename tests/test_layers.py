import grimp
import pytest

LAYERS = [
    "errors",
    "theory",
    "concrete",
    "syntax",
    "symbolic",
    "representations",
    "kernels",
    "nn",
    "actions",
    "laws",
    "algebras",
    "compiler",
    "data",
    "training",
    "testing",
    "discovery",
    "report",
    "program",
    "editor",
    "pytest_plugin",
    "cli",
]


@pytest.fixture(scope="module")
def imports():
    return grimp.build_graph("algebra_dsl", include_external_packages=True, cache_dir=None)


def test_each_layer_imports_only_from_earlier_ones(imports):
    assert not imports.find_illegal_dependencies_for_layers(LAYERS[::-1], {"algebra_dsl"})


@pytest.mark.parametrize(
    ("library", "layers"),
    [
        ("lark", ["syntax"]),
        ("hypothesis", ["laws", "testing"]),
        ("torch", LAYERS[LAYERS.index("kernels") :]),
    ],
)
def test_a_library_stays_in_its_layers(imports, library, layers):
    users = {name.split(".")[1] for name in imports.find_modules_that_directly_import(library)}
    assert users
    assert users <= set(layers)
