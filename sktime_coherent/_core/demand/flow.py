"""The conditional normalising flow: from a day's features to the exact law of its demand.

Demand over the anchor's scale goes through a fourth root, a learned shift and stretch, and a monotone
spline, to a standard logistic variable. A learned share of days has no demand, as has all that the flow
puts below zero. Counts are the nearest multiples of their unit, so they get the mass of an interval.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from nflows.transforms.splines import rational_quadratic_spline
from torch import Tensor, nn
from torch.nn import functional

from sktime_coherent._core.demand.bank import N_FEATURES, N_FILTERS, SCALE, SPREAD
from sktime_coherent._core.demand.chronos import N_EXTRA
from sktime_coherent._core.typing import Array

N_BINS = 8
_N_SPLINE = 3 * N_BINS - 1
_BOUND, _POWER = 7.0, 0.25
_UNIT_SLOPE = math.log(math.expm1(1 - 1e-3))
_NARROW = 2e-3
"""The unit, relative to the value, below which an interval's mass is taken from the density."""


class Law(NamedTuple):
    """The distributions of some days' demand. Each field has a row per day; so have the arguments."""

    scale: Tensor
    """0 where there is no demand at all."""
    unit: Tensor
    shift: Tensor
    stretch: Tensor
    zero_logit: Tensor
    spline: Tensor
    bend: Tensor | None = None
    """Two columns: a knee, and the power that demand over it is raised to. Training has none."""

    def take(self, rows: Array) -> "Law":
        """The laws of some of the days."""
        return Law(*(field[torch.as_tensor(rows)] for field in self if field is not None))

    def log_likelihood(self, sales: Tensor, sold_out: Tensor) -> Tensor:
        """Log density or mass of seen demand, and log P(demand >= sales) where sold out.

        Densities are per unit of the scale, so that they do not depend on how demand is measured.
        """
        edges = torch.cat([sales - self.unit / 2, sales + self.unit / 2], dim=1)
        dense = (self.unit <= _NARROW * sales) & (sales > 0)
        base, log_slope = self._to_base(edges)
        above, below = functional.logsigmoid(-base), functional.logsigmoid(base)
        width = torch.where(self.unit > 0, self.unit / self.scale, 1.0)
        density = (above + below + log_slope).mean(dim=1, keepdim=True) + width.log()
        gap = (base[:, 1:] - base[:, :1]).clamp(min=1e-6)
        mass = above[:, :1] + below[:, 1:] + torch.log(-torch.expm1(-gap))
        some = functional.logsigmoid(-self.zero_logit)
        positive = some + torch.where(sold_out, above[:, :1], torch.where(dense, density, mass))
        nothing = torch.logaddexp(functional.logsigmoid(self.zero_logit), some + below[:, 1:])
        return torch.where(sales > 0, positive, nothing * ~sold_out)

    def bent(self, knee: Array, power: Array) -> "Law":
        """With the demand above each day's `knee` raised to a `power`, in units of the knee."""
        return (
            self._replace(bend=torch.stack([torch.as_tensor(knee), torch.as_tensor(power)], dim=1))
            if (power < 1).any()
            else self
        )

    def dormant(self, chance: Array) -> "Law":
        """With at most this `chance` of any demand on each day."""
        odds = -torch.logit(torch.as_tensor(chance.clip(max=1))[:, None])
        return self._replace(zero_logit=torch.maximum(self.zero_logit, odds))

    def cdf(self, values: Array) -> Array:
        """P(demand <= values), for (days, k) `values`."""
        given = torch.as_tensor(values)
        edges = torch.where(self.unit > 0, (torch.floor(given / self.unit + 1e-9) + 0.5) * self.unit, given)
        above = torch.sigmoid(-self._to_base(edges)[0]) * torch.sigmoid(-self.zero_logit)
        return ((1 - above * (self.scale > 0)) * (given >= 0)).numpy()

    def quantile(self, levels: Array) -> Array:
        """The smallest demand whose distribution function reaches the (days or 1, k) `levels`."""
        log_above = torch.log1p(-torch.tensor(levels, dtype=torch.float64).clamp(max=1 - 1e-9))
        return self._from_survival(log_above - functional.logsigmoid(-self.zero_logit)).numpy()

    def tail_quantile(self, levels: Array, least: Array) -> Array:
        """Quantiles given that demand is at least (days, 1) `least`. Uniform levels give exact draws."""
        floor = torch.as_tensor(least)
        log_tail = functional.logsigmoid(-self._to_base(floor - self.unit / 2)[0])
        log_tail = torch.where(floor > 0, log_tail, -functional.logsigmoid(-self.zero_logit))
        log_above = torch.log1p(-torch.tensor(levels, dtype=torch.float64).clamp(max=1 - 1e-9))
        return torch.maximum(self._from_survival(log_tail + log_above), floor).numpy()

    def nodes(self, logits: Array) -> tuple[Array, Array]:
        """Quantiles before rounding, at these `logits` among days with demand; and their levels' logits."""
        base = torch.as_tensor(logits)[None]
        odds = torch.logaddexp(base, self.zero_logit + functional.softplus(base))
        return self._from_base(base.expand(len(odds), -1)).numpy(), odds.numpy()

    def _bent(self, values: Tensor, inverse: bool = False) -> Tensor:
        if self.bend is None:
            return values
        knee, power = self.bend[:, :1], 1 / self.bend[:, 1:] if inverse else self.bend[:, 1:]
        return torch.where((values > knee) & (power != 1), knee * (values / knee) ** power, values)

    def _to_base(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The logistic variable at `values`, and the log of its slope in values over the scale."""
        ratio = (self._bent(values, inverse=True) / self.scale.clamp(min=1e-30)).clamp(min=0)
        inner = ((ratio**_POWER - 1) / _POWER - self.shift) / self.stretch
        base, log_slope = self._spline(inner, inverse=False)
        return base, log_slope - self.stretch.log() + (_POWER - 1) * ratio.clamp(min=1e-30).log()

    def _from_base(self, base: Tensor) -> Tensor:
        """Demand at values of the logistic variable, before rounding."""
        root = (1 + _POWER * (self.shift + self.stretch * self._spline(base, inverse=True)[0])).clamp(min=0)
        return self._bent(self.scale * root.square().square())

    def _from_survival(self, log_above: Tensor) -> Tensor:
        """Demand where the flow's survival function has this log. From 0 on, there is no demand."""
        inside = log_above.clamp(max=-1e-15)
        values = self._from_base(torch.log(-torch.expm1(inside)) - inside) * (log_above < 0)
        count = torch.round(values / self.unit)
        whole = torch.where(self.unit < 1, count / (1 / self.unit), count * self.unit)  # 3 * 0.1 is not 0.3
        return torch.where(self.unit > 0, whole, values)

    def _spline(self, inputs: Tensor, inverse: bool) -> tuple[Tensor, Tensor]:
        """nflows' rational-quadratic spline, continued as the identity beyond its bounds."""
        widths, heights, slopes = self.spline.split([N_BINS, N_BINS, N_BINS - 1], dim=1)
        parts = (widths, heights, functional.pad(slopes, (1, 1)) + _UNIT_SLOPE)
        inside = inputs.clamp(-_BOUND, _BOUND)
        # The bins go last in shape and first in memory, where reductions over so few of them vectorise.
        spread = (part.T[:, :, None].expand(-1, *inputs.shape).permute(1, 2, 0) for part in parts)
        outputs, log_slope = rational_quadratic_spline(
            inside, *spread, inverse=inverse, left=-_BOUND, right=_BOUND, bottom=-_BOUND, top=_BOUND
        )
        return outputs + (inputs - inside), log_slope


class Head(nn.Module):
    """The network that conditions the flow, for either backbone.

    It picks a mix of the filters' medians and corrects it. A backbone's `n_extra` further features, of
    which the first is its median, enter through a branch that starts at zero.
    """

    def __init__(self, n_extra: int, scale_free: bool, width: int = 128) -> None:
        super().__init__()
        n_outputs = N_FILTERS + 4 + _N_SPLINE
        self.scale_free = scale_free
        first = nn.Linear(N_FEATURES, width)
        first.weight.data[:, -1] = 0
        self.body = nn.Sequential(first, nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.last = _silent(nn.Linear(width, n_outputs))
        self.branch = None
        if n_extra:
            layers = nn.Linear(width + n_extra, 32), nn.SiLU(), _silent(nn.Linear(32, n_outputs))
            self.branch = nn.Sequential(*layers)

    def forward(self, features: Array, anchors: Array, units: Array) -> Law:
        """The law of each row of `features`."""
        dtype = self.last.weight.dtype
        given, anchor = torch.as_tensor(features).to(dtype), torch.as_tensor(anchors).to(dtype)
        own, extra = given[:, :N_FEATURES], given[:, N_FEATURES:]
        if self.scale_free:
            own = functional.pad(own[:, :-1], (0, 1))
        hidden = self.body(own)
        outputs = self.last(hidden)
        if self.branch is not None:
            outputs = outputs + self.branch(torch.cat([hidden, extra], dim=1))
        gate, shift, stretch, zero, trust, spline = outputs.split([N_FILTERS, 1, 1, 1, 1, _N_SPLINE], dim=1)
        weights = torch.softmax(gate + 3 * own[:, N_FILTERS : 2 * N_FILTERS], dim=1)
        centre = (weights * own[:, :N_FILTERS]).sum(dim=1, keepdim=True)
        if self.branch is not None:
            centre = centre + trust * (extra[:, :1] - centre)
        spread = anchor[:, SPREAD, None]
        return Law(
            anchor[:, SCALE, None],
            torch.tensor(units, dtype=dtype)[:, None],
            spread * (centre + 0.5 * shift),
            spread * 0.55 * torch.exp(0.5 * stretch.clamp(-8, 6)),
            3 * zero - 5,
            0.5 * spline,
        )


def build_head(backbone: str, scale_free: bool, weights: dict[str, Array], seed: int = 0) -> Head:
    """A head with `weights`, and seeded first values for the layers that they lack."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        head = Head(N_EXTRA if backbone == "chronos" else 0, scale_free)
    head.load_state_dict({name: torch.tensor(values) for name, values in weights.items()}, strict=False)
    return head


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let torch use `count` threads for a while."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _silent(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
