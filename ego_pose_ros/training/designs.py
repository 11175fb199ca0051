"""The networks that can be trained, by name, with their settings, losses and schedules."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import yaml

from ego_pose_ros.errors import InputError
from ego_pose_ros.networks.autoencoder import Autoencoder, AutoencoderSettings
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.networks.jswap import Jswap, JswapSettings
from ego_pose_ros.networks.layers import PaperLifter, Sizes
from ego_pose_ros.networks.lifter import Lifter, LifterSettings
from ego_pose_ros.networks.stereo_resnet import StereoResNet
from ego_pose_ros.networks.stereo_video import StereoVideo, StereoVideoSettings
from ego_pose_ros.records import PATH_FRAMES, WINDOW_FRAMES
from ego_pose_ros.training import losses, paper_losses
from ego_pose_ros.training.loop import Loss, Schedule

AnyDetector = Detector | StereoResNet
AnyLifter = Lifter | PaperLifter


@dataclass(frozen=True)
class Published:
    """A paper's schedule: Adam, at a rate that falls to zero over the last `decay` of it."""

    epochs: int
    batch_size: int
    rate: float
    decay: float = 0.5

    def schedule(self, examples: int) -> Schedule:
        """For a data set of that size."""
        steps = -(-self.epochs * examples // self.batch_size)
        return Schedule(steps, self.batch_size, self.rate, 0, 1, self.decay, muon=False)


@dataclass(frozen=True)
class Method:
    """A network and how it learns."""

    network: Any
    loss: Loss
    tuned: Schedule
    published: Published | None = None

    def schedule(
        self, paper: bool, examples: int, steps: int | None, batch_size: int | None = None
    ) -> Schedule:
        """Ours or the paper's, with the length and batch that the user may have chosen."""
        own = self.published.schedule(examples) if paper and self.published else self.tuned
        return replace(own, steps=steps or own.steps, batch_size=batch_size or own.batch_size)


DETECTORS = {
    "mobilenet": Method(Detector, losses.detector_loss, Schedule(15000, 32, 3e-3, 0.05)),
    "stereo_resnet": Method(
        StereoResNet,
        paper_losses.heatmap_loss,
        Schedule(15000, 16, 1e-3, 0.05),
        Published(10, 16, 1e-3),
    ),
}
LIFTERS = {
    "default": Method(Lifter, losses.lifter_loss, Schedule(2500, 128, 2e-3, 0.1)),
    "stereo_video": Method(
        StereoVideo,
        paper_losses.stereo_video_loss,
        Schedule(4000, 32, 5e-3, 0.1),
        Published(10, 32, 2e-4),
    ),
    "jswap": Method(
        Jswap, paper_losses.jswap_loss, Schedule(4000, 64, 6e-3, 0.1), Published(500, 32, 1e-4, 0)
    ),
    "autoencoder": Method(
        Autoencoder,
        paper_losses.autoencoder_loss,
        Schedule(3000, 64, 1.5e-2, 0.1),
        Published(10, 16, 1e-3),
    ),
}

_NARROW_AUTOENCODER = AutoencoderSettings(channels=(48, 64, 64), hidden=(256, 128))
_PRESETS: dict[str, tuple[str, Any]] = {
    "default": ("default", LifterSettings()),
    "stereo_video": ("stereo_video", StereoVideoSettings()),
    "stereo_video_narrow": (
        "stereo_video",
        StereoVideoSettings(
            width=64,
            heads=2,
            feedforward=128,
            dropout=0.0,
            heatmap_channels=(32, 48, 64),
            depth_channels=(8, 16, 32, 32),
        ),
    ),
    "jswap": ("jswap", JswapSettings()),
    "autoencoder": ("autoencoder", AutoencoderSettings()),
    "autoencoder_narrow": ("autoencoder", _NARROW_AUTOENCODER),
    "autoencoder_video": ("autoencoder", AutoencoderSettings(frames=WINDOW_FRAMES)),
    "autoencoder_video_narrow": ("autoencoder", replace(_NARROW_AUTOENCODER, frames=WINDOW_FRAMES)),
}
# What `all` stands for: every lifter, and the papers' main ablations.
_COMPARISON = (
    "default",
    "stereo_video_narrow",
    "stereo_video_narrow,query_adaptation=false",
    "stereo_video_narrow,depth=false",
    "stereo_video_narrow,padding_mask=false",
    "stereo_video_narrow,frames=1",
    "stereo_video_narrow,frames=3",
    "jswap",
    "jswap,depth=false",
    "jswap,pooling=false",
    "jswap,depth=false,pooling=false",
    "autoencoder_narrow",
    "autoencoder_video_narrow",
)


@dataclass(frozen=True)
class Design:
    """One lifter to train."""

    name: str  # as the user gave it
    kind: str  # a key of LIFTERS
    settings: Any

    def build(self, detector: AnyDetector) -> AnyLifter:
        """The network, untrained, for a detector's outputs."""
        sizes = Sizes(detector.heatmap_size, detector.features)
        try:
            return LIFTERS[self.kind].network(self.settings, sizes)
        except (AssertionError, ValueError, RuntimeError) as error:
            raise InputError(f"Cannot build {self.name}: {error}. Change its settings.") from error


def choose(names: list[str]) -> list[Design]:
    """The designs of names such as `jswap`, `jswap,depth=false,width=64` and `all`."""
    names = [each for name in names for each in (_COMPARISON if name == "all" else [name])]
    return [_design(name) for name in dict.fromkeys(names)]


def _design(name: str) -> Design:
    preset, *changes = name.split(",")
    if preset not in _PRESETS:
        raise InputError(f"There is no lifter '{preset}'. Use all, {', '.join(_PRESETS)}.")
    kind, settings = _PRESETS[preset]
    for change in changes:
        key, _, text = change.partition("=")
        if key not in (known := asdict(settings)):
            raise InputError(
                f"{preset} has no setting '{key}'. It has: {', '.join(known) or 'none'}."
            )
        settings = replace(settings, **{key: _value(key, text, known[key])})
    return Design(name, kind, settings)


def _value(key: str, text: str, usual: Any) -> Any:
    """A switch, a share, a count, or counts joined by dashes."""
    try:
        if isinstance(usual, bool):
            return yaml.SafeLoader.bool_values[text.lower()]
        if isinstance(usual, float):
            return float(text)
        counts = tuple(int(part) for part in text.split("-"))
        if min(counts) > 0 and (key != "frames" or max(counts) <= PATH_FRAMES):
            return counts if isinstance(usual, tuple) else int(text)
    except (KeyError, ValueError):
        pass
    like = "-".join(map(str, usual)) if isinstance(usual, tuple) else str(usual).lower()
    limit = f", up to {PATH_FRAMES}" * (key == "frames")
    raise InputError(f"'{text}' is no value for {key}. Give one like {like}{limit}.")
