"""The hooks that plugins implement. Specs only ever gain hooks and arguments."""
