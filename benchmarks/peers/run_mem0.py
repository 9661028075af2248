"""Runs in mem0's environment. With a file of vectors it fills a store; without, it serves calls.

mem0 is a library, so each call is timed here, without the pipe that carries it.
"""

import json
import sys
import time

from mem0 import Memory

USER = {"user_id": "user"}
store = sys.argv[1]
model = {"model": "sentence-transformers/all-MiniLM-L6-v2", "embedding_dims": 384}
vector_store = {"path": f"{store}/qdrant", "on_disk": True, "embedding_model_dims": 384}
memory = Memory.from_config(
    {
        "llm": {"provider": "openai", "config": {"api_key": "never used with infer=False"}},
        "embedder": {"provider": "fastembed", "config": model},
        "vector_store": {"provider": "qdrant", "config": vector_store},
        "history_db_path": f"{store}/history.db",
    }
)
assert memory.vector_store._get_bm25_encoder(), "mem0 would run without its keyword search"

if len(sys.argv) > 2:
    import numpy as np

    for text, vector in zip(json.load(sys.stdin), np.load(sys.argv[2]), strict=True):
        memory._create_memory(text, {text: vector.tolist()}, USER)
else:
    for line in sys.stdin:
        action, text, limit = json.loads(line)
        start = time.perf_counter()
        if action == "search":
            results = memory.search(text, filters=USER, top_k=limit)["results"]
        else:
            results = memory.add(text, **USER, infer=False)["results"]
        print(json.dumps([time.perf_counter() - start, len(results)]), flush=True)
memory.vector_store.client.close()
