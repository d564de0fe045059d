"""From the journal to the trackers.

``dispatch`` turns events into hook calls, for ``inline`` trackers and for a ``courier``. A courier
works a ``shift`` in its own ``process``, under a ``supervisor`` in the trainer or in ``sync``.
"""
