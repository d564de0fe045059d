import visualdl_backend as backend

from hub.testing import TrackerContract


class TestContract(TrackerContract):
    tracker = "visualdl"
    hides_abandoned = True

    def read_metrics(self, run_id):
        return backend.scalars(run_id)

    def read_params(self, run_id):
        return backend.hparams(run_id)

    def read_times(self, run_id, key):
        return [point.timestamp / 1000 for point in backend.records(run_id, "scalar")[key]]

    def read_text(self, run_id, key):
        return backend.texts(run_id)[key]

    def read_images(self, run_id, key):
        return [(i.id, i.image.encoded_image_string) for i in backend.records(run_id, "image")[key]]

    def read_histograms(self, run_id, key):
        return [(h.id, sum(h.histogram.hist)) for h in backend.records(run_id, "histogram")[key]]
