"""Runs in mcp-memory-service's environment: its own batch write, with vectors made beforehand."""

import asyncio
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from mcp_memory_service.models.memory import Memory
from mcp_memory_service.storage.sqlite_vec import SqliteVecMemoryStorage
from mcp_memory_service.utils.hashing import generate_content_hash

BATCH = 1000


async def fill(store: Path, texts: list[str], vectors: np.ndarray) -> None:
    storage = SqliteVecMemoryStorage(str(store / "sqlite_vec.db"))
    await storage.initialize()
    known = dict(zip(texts, vectors, strict=True))
    storage.embedding_model = SimpleNamespace(encode=lambda batch, **_: [known[t] for t in batch])
    for start in range(0, len(texts), BATCH):
        batch = [Memory(text, generate_content_hash(text)) for text in texts[start : start + BATCH]]
        results = await storage.store_batch(batch)
        assert all(stored for stored, _ in results), results
    await storage.close()


if __name__ == "__main__":
    asyncio.run(fill(Path(sys.argv[1]), json.load(sys.stdin), np.load(sys.argv[2])))
