"""A real experiment of the SDK's, with the key of the one that hub fills."""

import random

import hub
from hub.plugins import with_variables
from hub_comet import private
from hub_comet.follower import MIRROR, Follower, followers, store_of
from hub_comet.mirror import install
from hub_comet.settings import CLOUD, Settings


def open_experiment(run: hub.RunInfo, settings: Settings, opened_key: str | None) -> hub.Native:
    """If no courier has reached the server, what the script logs is kept in an archive."""
    online = bool(opened_key and not settings.folder)
    server = (
        {} if settings.url in ("", CLOUD) else {"COMET_URL_OVERRIDE": f"{settings.url}/clientlib/"}
    )
    # The SDK names an archive by `random`, so a seeded script would overwrite its last attempt's.
    seeded = random.getstate()
    random.seed()
    try:
        with with_variables(private.QUIET | server):
            import comet_ml

            install()
            # hub records these itself. For `log_env_details`, the SDK asks a metadata address.
            config = comet_ml.ExperimentConfig(
                log_env_details=False,
                log_code=False,
                log_git_metadata=False,
                log_git_patch=False,
                auto_output_logging=False,
                auto_log_co2=False,
                parse_args=False,
                offline_directory=settings.folder,
            )
            experiment = comet_ml.start(
                api_key=settings.api_key,
                workspace=settings.workspace,
                project=settings.project,
                experiment_key=opened_key or settings.experiment_key(run),
                mode="get_or_create",
                online=online,
                experiment_config=config,
            )
    finally:
        random.setstate(seeded)
    private.stop_reporting(experiment)
    experiment.name = experiment.name or run.name
    if experiment not in followers:  # The script may have had it open.
        mirrored = MIRROR.start(store=store_of(experiment), run=run)
        followers[experiment] = Follower(experiment, mirrored, follows_trainer=True)

    def end(status: hub.Status) -> None:
        if follower := followers.pop(experiment, None):
            follower.finish(status)
        experiment.flush()  # `end` alone can pass over a value that its thread has in hand.
        experiment.end()

    return hub.Native(experiment, end)
