"""Checking a backup from end to end, and cutting it into calls."""

import json
from collections import defaultdict
from collections.abc import Iterator

from metacortex.domain.errors import InvalidInput
from metacortex.service.importing.checks import check_row
from metacortex.service.importing.limits import BATCH_CHARS, BATCH_ITEMS
from metacortex.transfer.backup import Line, read_backup
from metacortex.transfer.batch import Batch, Sent
from metacortex.transfer.files import File
from metacortex.transfer.records import Fields
from metacortex.transfer.report import OnProgress, Progress


class Backup:
    def __init__(self, file: File, progress: OnProgress) -> None:
        self._file = file
        self._history: dict[str, dict[str, int]] = defaultdict(dict)
        self._size = 0
        seen: set[tuple[str, str]] = set()
        for line in read_backup(file):
            try:
                check_row(line.table, line.id, line.data)
                if (line.table, line.id) in seen:
                    raise InvalidInput("its id stands twice")
            except InvalidInput as error:
                raise InvalidInput(f"Cannot restore {line.place}: {error}.") from None
            seen.add((line.table, line.id))
            if line.table == "revisions":
                change = line.data
                self._history[change["memory_id"]][str(change["revision"])] = change["timestamp"]
            self._size += _size(line.data)
            progress(Progress("reading", len(seen)))

    def size(self) -> int:
        return self._size

    def batches(self) -> Iterator[Batch]:
        lines: list[Line] = []
        size = 0
        for line in read_backup(self._file):
            more = _size(line.data)
            is_full = len(lines) == BATCH_ITEMS or size + more > BATCH_CHARS
            if lines and (is_full or line.table != lines[0].table):
                yield self._batch(lines, size)
                lines, size = [], 0
            lines.append(line)
            size += more
        if lines:
            yield self._batch(lines, size)

    def _batch(self, lines: list[Line], size: int) -> Batch:
        table = lines[0].table
        rows: list[Fields] = [{"id": line.id, "data": line.data} for line in lines]
        if table != "memories":
            return Batch("restore_rows", {"table": table, "rows": rows}, [], size)
        sent = []
        for line, row in zip(lines, rows, strict=True):
            row["history"] = self._history.get(line.id, {})
            metadata = line.data.get("metadata") or {}
            topic, state = metadata.get("module_name", ""), metadata.get("branch_state", "")
            sent.append(Sent(line.place, line.data.get("content", ""), topic, state))
        return Batch("restore_rows", {"table": table, "rows": rows}, sent, size)


def _size(data: Fields) -> int:
    return len(json.dumps(data, ensure_ascii=False))
