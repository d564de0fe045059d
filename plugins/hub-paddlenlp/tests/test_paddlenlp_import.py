from tiny_paddlenlp import make_trainer

import hub
from hub_paddlenlp import HubCallback


def test_the_trainers_state_is_imported_as_the_adapter_logged_it():
    trainer = make_trainer(callback := HubCallback(report_to="none"), save_steps=4, eval_steps=4)
    trainer.train()
    trainer.save_state()
    callback.finish()
    (report,) = hub.import_runs("out", dir="imported")
    copy, run = hub.read_run(report.id, "imported"), hub.read_run(callback.run.id)
    assert (report.problems, copy.status, copy.summary) == ([], "finished", run.summary)
    for key in run.summary:
        assert [p[:2] for p in copy.history(key)] == [p[:2] for p in run.history(key)], key
    assert [each.outcome for each in hub.import_runs("out")] == ["hub's own"]
