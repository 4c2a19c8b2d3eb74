import graphlib

import grimp


def test_no_modules_import_each_other():
    """The layers in pyproject.toml order the folders. This covers the modules inside each."""
    graph = grimp.build_graph("ralph", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100  # It raises, naming any cycle.
