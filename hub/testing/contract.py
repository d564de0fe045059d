"""The contract that every tracker keeps."""

from hub.testing.kind_tests import MEDIA, PARTS, KindTests
from hub.testing.metric_tests import MetricTests
from hub.testing.run_tests import RunTests
from hub.testing.suite import Suite

_NEEDS = {
    "test_everything_arrives_once_after_an_outage": ["outage"],
    "test_a_refusal_stops_delivery_and_a_sync_makes_up_for_it": ["refusal"],
    "test_killed_couriers_lose_nothing": ["after_courier_kill"],
    "test_params_arrive_without_secrets": ["read_params"],
    "test_the_status_follows_each_attempt": ["read_status"],
    "test_a_later_sync_keeps_the_original_times": ["read_times"],
    "test_text_arrives": ["read_text"],
    "test_images_arrive": ["read_images"],
    "test_histograms_arrive": ["read_histograms"],
    "test_artifacts_arrive_as_they_were_when_logged": ["read_artifact"],
    "test_an_alert_arrives_once_and_only_from_a_live_run": ["read_alerts"],
    "test_tables_and_media_arrive": list(MEDIA.values()),
    "test_what_a_run_records_by_itself_arrives": list(PARTS.values()),
}


class TrackerContract(KindTests, RunTests, MetricTests, Suite):
    """Subclass it as ``TestSomething``, set ``tracker``, and implement ``read_metrics``.

    Each test has an empty working folder, real couriers and real entry points. The tests of a
    ``read_*`` method or a fault that is not overridden are left out.
    """

    _needs = _NEEDS
