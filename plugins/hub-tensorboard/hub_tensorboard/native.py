"""A real ``SummaryWriter`` in the folder that hub fills."""

import hub
from hub.plugins import LogFolder, require


def open_writer(run: hub.RunInfo, settings: LogFolder) -> hub.Native:
    if not require("torch"):
        from torch.utils.tensorboard import SummaryWriter
    elif missing := require("tensorboardX"):
        raise hub.PluginError(f"A SummaryWriter needs torch or tensorboardX. {missing.remedy}")
    else:
        from tensorboardX import SummaryWriter
    writer = SummaryWriter(str(settings.of(run)))
    return hub.Native(writer, end=lambda _: writer.close())
