"""From the journal to the trackers.

In the training process, or in ``hub sync``: ``live`` and ``sync`` make jobs, ``launch`` and
``pool`` start courier processes, ``supervisor`` follows each job, and ``waiting`` waits for them.

In a courier: ``process`` takes orders and watches the time, ``courier`` does one job, ``feed``
reads the journal, ``sender`` hands it over in ``batches``, and the ``cursor`` keeps count.

``dispatch`` turns events into hook calls, there and for ``inline`` trackers.
"""
