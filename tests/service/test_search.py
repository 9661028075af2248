"""What a search finds, on both stores, with the real model."""

import time
from itertools import product

import pytest

from metacortex.domain.relevance import RELEVANT

RECIPES = [
    "Simmer the lentils with cumin for twenty minutes.",
    "Knead the dough, then let it rise overnight in the fridge.",
    "Roast the peppers until their skins blister.",
    "Whisk three eggs with sugar for the custard.",
]


def matches(world, query, **arguments):
    return world.call("search_context", query=query, **arguments)["matches"]


def manual(middle):
    parts = ["handle", "wheel", "cover", "motor", "switch", "filter", "nozzle", "cable", "frame"]
    chores = ["Wipe", "Inspect", "Tighten", "Dust", "Label", "Align", "Polish", "Check"]
    times = ["each month", "after use", "once a year", "before a sale", "if it rattles"]
    lines = [
        f"{chore} the {part} {when}, and note the date in the service book on page {page}."
        for page, (when, chore, part) in enumerate(product(times, chores, parts))
    ]
    return " ".join([*lines[:183], middle, *lines[183:], "The warranty code is ZX-4471."])


def test_a_filter_applies_before_the_best_are_chosen(world, stock):
    stock(
        world, [f"Bulb order {n}: tulips from the catalogue." for n in range(200)], tags=("bulb",)
    )
    wanted = world.remember("Oil the gate.", tags=["bulbs"])
    assert world.search("bulb order", filter_tags=["bulbs"]) == [wanted]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs a system with tzset")
def test_a_time_without_an_offset_is_utc_wherever_the_server_stands(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "WEST+7")
        time.tzset()
        id = world.remember("The boiler was serviced.", occurred_at="2024-11-08T22:00:00")
        found = world.list(occurred_before="2024-11-09")
        searched = world.search("boiler", occurred_before="2024-11-09")
    time.tzset()
    assert found == searched == [id]


@pytest.mark.parametrize("token_vectors", [True, False])
def test_the_exact_identifier_or_foreign_word_comes_first(world, stock, token_vectors):
    world.restart(METACORTEX_TOKEN_VECTORS=token_vectors)
    wanted = {
        "Prefer F#.": ["F#"],
        "Prefer C#.": ["C#"],
        "Prefer C++.": ["c++"],
        "Prefer C.": [],
        "Open site-de.yaml.": ["site-de.yaml"],
        "Open site-us.yaml.": ["site-us.yaml"],
        "Pin the driver at 2.14.1.": ["driver 2.14.1"],
        "Pin the driver at 2.41.1.": ["driver v2.41.1"],
        "Ticket OPS-20391 is closed.": ["OPS-20391"],
        "Ticket OPS-20319 is closed.": ["is ticket ops-20319 closed?"],
        "The bug is in parseRetryHeader.": ["retry header", "parseretryheader"],
        "Logs go to /var/log/kiln/out.log.": ["out.log"],
        "把Bosch电钻放进阁楼": ["电钻", "bosch"],
        "明天下午去银行办理贷款": ["什么时候去银行"],
        "열쇠를 서랍에 넣었다": ["열쇠"],
        "กุญแจอยู่ใต้กระถาง": ["กุญแจ"],
        "傘は玄関に置いてあります": ["傘はどこ"],
        "Wrocław office": ["wroclaw"],
        "Ключи лежат в машине": ["где ключ"],
    }
    ids = dict(zip(wanted, stock(world, list(wanted)), strict=True))
    for text, queries in wanted.items():
        for query in queries:
            assert world.search(query)[0] == ids[text], query


@pytest.mark.parametrize("token_vectors", [True, False])
def test_a_rare_name_beats_a_common_theme(world, stock, token_vectors):
    world.restart(METACORTEX_TOKEN_VECTORS=token_vectors)
    people = ["Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hal", "Ida", "Jo"]
    books = ["atlas", "cookbook", "novel", "thesaurus", "diary", "almanac", "comic", "guide"]
    notes = [f"{who} borrowed a book, the {what}." for who, what in product(people, books)]
    ids = stock(world, [*notes[:40], "Thornquist has the hymnal.", *notes[40:]])
    assert world.search("which book did Thornquist borrow")[0] == ids[40]


@pytest.mark.parametrize("token_vectors", [True, False])
def test_a_rare_name_beats_many_words_of_a_theme_but_not_a_rare_word(world, stock, token_vectors):
    world.restart(METACORTEX_TOKEN_VECTORS=token_vectors)
    jobs = product(["auth", "cart", "mail", "feed", "billing", "maps"], ["staging", "prod", "dev"])
    notes = [f"The deploy of {job} failed with a database timeout in {at}." for job, at in jobs]
    *_, name, key = stock(world, [*notes, "Marlowe was renamed.", "The key is in the loft."])
    assert world.search("why did the Marlowe deploy fail with a database timeout")[0] == name
    assert world.search("did Marlowe put the key in the loft")[0] == key


def test_a_long_text_is_found_by_a_line_deep_inside_and_shows_it(world, stock):
    line = "Drain the hose before the first frost."
    text = manual(line)
    assert len(text) > 29_000
    *_, id = stock(world, [*RECIPES, "The plumber comes on Monday.", "Buy a warm coat.", text])
    for token_vectors in (True, False):
        world.restart(METACORTEX_TOKEN_VECTORS=token_vectors)
        for query, shown in [("freezing pipes", line), ("warranty code", "ZX-4471")]:
            best = matches(world, query)[0]
            assert best["id"] == id
            assert shown in best["summary"]
    short = world.remember("Polish the nozzle with wax.")
    assert world.search("how to polish the nozzle")[0] == short


def test_an_unrelated_query_scores_low_even_in_a_store_of_one(world, stock):
    world.remember(RECIPES[0])
    real = matches(world, "how long do lentils cook")[0]["score"]
    assert real > 0.5
    for nonsense in ["pension transfer", "xqzv blorf", "?!", "the of and", "养老金转移"]:
        assert matches(world, nonsense)[0]["score"] < min(real / 2, RELEVANT), nonsense
    stock(world, RECIPES[1:])
    assert matches(world, "pension transfer", min_score=0.5) == []
    assert len(matches(world, "how long do lentils cook", min_score=0.5)) == 1


def test_signs_that_the_model_cannot_read_do_not_match_each_other(laptop, stock):
    stock(laptop, ["ฉันแพ้ถั่ว", "🎄", "?"])
    for nonsense in ["🦭", "\\", "*"]:
        assert matches(laptop, nonsense)[0]["score"] < 0.2, nonsense


def test_no_query_is_read_as_search_syntax(world):
    id = world.remember("Roast the peppers.")
    for query in ['"peppers', "NOT peppers", "peppers*) OR (", "text:peppers -roast", "%_\\"]:
        assert world.search(query) == [id]
