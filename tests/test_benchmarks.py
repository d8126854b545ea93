"""The benchmarks write their own tables into the manual."""

import re

from benchmarks.__main__ import PAGE, TOPICS, filled, markdown
from benchmarks.harness import Figure, Row


def test_the_page_has_one_place_for_each_timed_topic():
    places = re.findall(r"<!-- (\w+) -->.*?<!-- end -->", PAGE.read_text("utf-8"), re.DOTALL)
    assert sorted(places) == sorted({*TOPICS, "machine"} - {"validity", "lower_bounds"})


def test_a_run_replaces_only_its_own_tables():
    rows = [Row("a", 2, "b", 3, extrapolated=True), Row("c", 1, "d", 1234), Figure("e", "5 MB")]
    page = "Text\n<!-- x -->\nold\n<!-- end -->\n<!-- y -->\nkept\n<!-- end -->\n"
    assert filled(page, "x", markdown(rows)) == page.replace(
        "old",
        "\n| Work | confrun | Peer | Peer's time | Ratio |\n| --- | --- | --- | --- | --- |\n"
        "| a | 2 s | b | 3 s\\* | **1.5** |\n| c | 1 s | d | 1,234 s | 1,234 |\n\n"
        "| Work | Measured |\n| --- | --- |\n| e | 5 MB |\n",
    )
