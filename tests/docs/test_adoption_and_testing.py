import pytest

from tests.docs.manual import DOCS, follow


@pytest.mark.slow
@pytest.mark.parametrize(("page", "commands"), [("your-machine.md", 4), ("testing.md", 3), ("mutation.md", 2)])
def test_the_page_works_as_written(page, commands, tmp_path):
    assert follow(DOCS / page, tmp_path) == commands
