"""The cycles that `lint-imports` cannot see: through a package's `__init__`, or through an import that it ignores."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_is_in_an_import_cycle():
    graph = grimp.build_graph("fsm", "checkers", "specs.checkpoint", "specs.classic", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["checkers.search"]
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the modules
