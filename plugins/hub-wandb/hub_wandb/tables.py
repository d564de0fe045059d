"""hub's tables as W&B's. Appended rows are the next piece of an incremental table."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hub
from hub.plugins import CellImage, read_table
from hub_wandb import private

PIECES_SHOWN = 100
"""W&B shows no more of a table's pieces, and each row of the history lists them anew."""


class Tables:
    """``known`` has, for each key, the columns and the pieces that appended rows follow."""

    def __init__(self, known: dict[str, Any]) -> None:
        self._known = known

    def log(self, key: str, event: hub.Table, path: Path, write: Callable[[Any], None]) -> None:
        import wandb

        given = read_table(path)
        earlier = self._known.get(key) if event.append else None
        columns = list(dict.fromkeys([*(earlier["columns"] if earlier else ()), *given.columns]))
        rows = [dict(zip(given.columns, map(_cell, row), strict=True)) for row in given.rows]
        data = [[row.get(column) for column in columns] for row in rows]
        most = wandb.Table.MAX_ARTIFACT_ROWS  # The SDK would drop the rest.
        mode: Any = "INCREMENTAL" if event.append or len(data) > most else "IMMUTABLE"
        if len(data) > most and not event.append:
            earlier = {"number": 0, "pieces": []}
        for start in range(0, len(data) or 1, most):
            piece = data[start : start + most]
            try:
                table = wandb.Table(columns, piece, log_mode=mode)
            except TypeError:  # A column has several types. W&B can then no longer sort it.
                table = wandb.Table(columns, piece, log_mode=mode, allow_mixed_types=True)
            if earlier:
                private.continue_table(table, earlier["number"], earlier["pieces"])
            write(table)
            number, pieces = private.table_pieces(table)
            earlier = {"columns": columns, "number": number, "pieces": pieces[-PIECES_SHOWN:]}
            self._known[key] = earlier


def _cell(cell: object) -> object:
    if not isinstance(cell, CellImage):
        return cell
    import PIL.Image
    import wandb

    try:
        return wandb.Image(PIL.Image.open(io.BytesIO(cell.data)), caption=cell.caption)
    except (OSError, ValueError, SyntaxError) as error:  # Pillow's words for a bad file.
        raise hub.RejectError(f"an image of the table cannot be read: {error}") from error
