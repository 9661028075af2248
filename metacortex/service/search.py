"""Finding memories: gather candidates from each space, rank them, and load the best."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from metacortex.domain.memory import Memory
from metacortex.domain.scope import Scope
from metacortex.domain.times import DAY
from metacortex.models.base import Embedder
from metacortex.recall.baseline import SAMPLES, Baseline
from metacortex.recall.dates import day_of
from metacortex.recall.excerpts import Span, excerpt, keyword_focus, sentences
from metacortex.recall.field import OTHER_SPACE
from metacortex.recall.matching import Query
from metacortex.recall.question import read_question
from metacortex.recall.ranking import Ranked, Tuning, rank
from metacortex.recall.records import Candidate, Statistics, Vector
from metacortex.recall.threads import REACH
from metacortex.service.context import Context, Held
from metacortex.stores.base import Pool, Probe, Store
from metacortex.stores.tables.memories import MEMORIES

# The floor for whatever acts on a result unasked. docs/recall.md says what passes it.
RELEVANT = 0.35
# Memories that each of the vector and keyword sides brings. Firestore's read budget follows it.
BREADTH = 40
DECAY_PER_DAY = 0.005
MOST_DECAY = 0.75
# With decay on, this many more memories are loaded, since they may overtake.
_DECAY_RESERVE = 20
# Sentences of the best result that may be embedded to find the line to show.
_SENTENCES_READ = 16


@dataclass(frozen=True, slots=True)
class Match:
    held: Held
    score: float
    span: Span  # of the passage that matched, in `Memory.text`
    summary: str
    explanation: Mapping[str, float] | None = None


def search(
    ctx: Context,
    query: str,
    scope: Scope,
    *,
    limit: int,
    min_score: float = 0.0,
    explain: bool = False,
) -> list[Match]:
    """The best memories inside the scope, best first."""
    settings, embedder = ctx.settings, ctx.engine.embedder
    embedding = cache(lambda: embedder.embed([query], "query")[0])
    question = read_question(query, day_of(scope.now))
    probe = Probe(
        scope=scope,
        vector=lambda: embedding().vector,
        terms=[*question.terms, *question.dates] if settings.metacortex_keyword_weight else (),
        breadth=max(BREADTH, limit),
        reach=REACH,
    )
    pools = [(store, store.candidates(probe)) for store in ctx.stores]
    candidates, statistics = _joined([pool for _, pool in pools])
    if not candidates:
        return []
    ranking = rank(
        Query(question, embedding(), baseline_of(embedder), statistics),
        candidates,
        Tuning(
            keyword_weight=settings.metacortex_keyword_weight,
            token_vectors=settings.metacortex_token_vectors,
        ),
        limit=limit + _DECAY_RESERVE * settings.metacortex_decay,
        explain=explain,
    )
    # The memory may have changed since the store offered it.
    found = [
        (held, _decayed(result, held.memory, scope.now) if settings.metacortex_decay else result)
        for held, result in _load(pools, [r for r in ranking.results if r.score >= min_score])
        if scope.admits(held.memory)
    ]
    found.sort(key=lambda pair: -pair[1].score)
    matches: list[Match] = []
    for held, result in found[:limit]:
        if result.score < min_score:
            break
        text, span = held.memory.text, (result.passage.start, result.passage.end)
        focus = keyword_focus(text, span, ranking.term_weights)
        if focus is None and not matches and result.passage.passages > 1:
            focus = _nearest_sentence(embedder, embedding().vector, text, span)
        summary = excerpt(text, span[0] if focus is None else focus)
        matches.append(Match(held, result.score, span, summary, result.reasons or None))
    return matches


@lru_cache(maxsize=4)
def baseline_of(embedder: Embedder) -> Baseline:
    """One call to the model, in the first search of a process."""
    return Baseline.of(embedder.embed(SAMPLES, "document"))


def _joined(pools: Sequence[Pool]) -> tuple[Sequence[Candidate], Statistics]:
    """The spaces are ranked as one. Where two hold the same id, the caller's own counts."""
    if len(pools) == 1:
        return pools[0].candidates, pools[0].statistics
    candidates = list(pools[0].candidates)
    own = {each.memory_id for each in candidates}
    candidates += [
        each._replace(thread=each.thread + OTHER_SPACE)
        for pool in pools[1:]
        for each in pool.candidates
        if each.memory_id not in own
    ]
    known = [pool.statistics for pool in pools]
    passages = sum(each.passages for each in known)
    terms = sum(each.passages * each.mean_terms for each in known)
    frequencies = sum((Counter(each.frequencies) for each in known), Counter[int]())
    return candidates, Statistics(passages, terms / max(1, passages), frequencies)


def _load(
    pools: Sequence[tuple[Store, Pool]], results: Sequence[Ranked]
) -> list[tuple[Held, Ranked]]:
    wanted = {result.passage.memory_id for result in results}
    held: dict[str, Held] = {}
    for store, pool in pools:
        ids = wanted.intersection(each.memory_id for each in pool.candidates)
        wanted -= ids
        rows = {id: pool.rows[id] for id in ids if id in pool.rows}
        if missing := sorted(ids - rows.keys()):
            rows |= store.get(MEMORIES, missing)
        held |= {id: Held.of(store, row) for id, row in rows.items()}
    return [(held[id], result) for result in results if (id := result.passage.memory_id) in held]


def _decayed(result: Ranked, memory: Memory, now: int) -> Ranked:
    if memory.kind != "fact":
        return result
    unused_days = max(0, now - max(memory.updated_at, memory.last_fetched_at or 0)) // DAY
    loss = result.score * min(MOST_DECAY, DECAY_PER_DAY * unused_days)
    reasons = {**result.reasons, "decay": -loss} if result.reasons else {}
    return replace(result, score=result.score - loss, reasons=reasons)


def _nearest_sentence(embedder: Embedder, query: Vector, text: str, span: Span) -> int:
    """A passage that matched by meaning alone is longer than a summary, so ask which line did."""
    spans = sentences(text, span)
    if len(spans) == 1:
        return spans[0][0]
    step = -(-len(spans) // _SENTENCES_READ)
    starts = [start for start, _ in spans[::step]]
    pieces = [text[start:end] for start, end in zip(starts, [*starts[1:], span[1]], strict=True)]
    cosines = [float(each.vector @ query) for each in embedder.embed(pieces, "document")]
    return starts[cosines.index(max(cosines))]
