"""A table for VisualDL's text page, which shows plain text."""

from hub.plugins import CellImage, Rows, to_json


def table_text(table: Rows) -> tuple[str, list[bytes]]:
    """A line of JSON for each row, and the table's images. Their cells number them."""
    images: list[bytes] = []

    def plain(cell: object) -> object:
        if not isinstance(cell, CellImage):
            return cell
        images.append(cell.data)
        return f"[image {len(images)}{f': {cell.caption}' if cell.caption else ''}]"

    rows = (dict(zip(table.columns, map(plain, row), strict=True)) for row in table.rows)
    return "\n".join(map(to_json, rows)), images
