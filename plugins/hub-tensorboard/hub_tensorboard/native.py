"""A real ``SummaryWriter`` in the folder that hub fills."""

import hub
from hub.plugins import LogFolder, require
from hub_tensorboard.mirror import install, mirror


def open_writer(run: hub.RunInfo, settings: LogFolder) -> hub.Native:
    if not require("torch"):
        from torch.utils.tensorboard import SummaryWriter
    elif missing := require("tensorboardX"):
        raise hub.PluginError(f"A SummaryWriter needs torch or tensorboardX. {missing.remedy}")
    else:
        from tensorboardX import SummaryWriter
    install()
    writer = SummaryWriter(folder := str(settings.of(run)))
    return mirror.native(run, folder, writer)
