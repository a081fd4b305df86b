"""The SNLS predictive density, a Student t, with the estimate of its scale, and mixtures of it."""

import math

from streamoom._native.jit import Record, Records, inline, kernel, record, subroutine
from streamoom._storage.fields import saved
from streamoom.snls.factor import HUGE_RATIO, LARGEST, SMALLEST

# From here on a series gives the normaliser to 1e-14, and a difference of lgammas would not.
_MANY_DF = 30.0
_LOG_ROOT_TAU = math.log(math.tau) / 2
_LOG_2 = math.log(2)
# The robust experts' density needs only roots, which are several times as fast as logarithms.
ROBUST_DF, _ROBUST_NORMALISER = 4.0, 3 / 8
# A smaller root of a density may have lost its precision, or the others have.
_LEAST_ROOT = 1e-200

# Fields of any record that `add_residual` updates: the root of S / N, and N.
RESIDUALS = {"rms": saved("f8", 0, LARGEST), "count": saved("f8")}
COMPONENT = record(
    weight="f8",  # 0 leaves it out of the mixture
    location="f8",
    scale="f8",
    df="f8",  # infinite for a normal density
    log_normaliser="f8",
    log_density="f8",  # at the last value asked about
    root_density="f8",  # the root of that density, relative to the largest
)


@inline
def add_residual(tally: Record, residual: float, forgetting: float) -> None:
    """`S = lam S + r^2` and `N = lam N + 1`."""
    kept, ratio = forgetting * tally.count, abs(residual) / tally.rms
    tally.count = kept + 1
    if ratio < HUGE_RATIO:
        rms = tally.rms * math.sqrt((kept + ratio * ratio) / tally.count)
    else:
        rms = abs(residual) / math.sqrt(tally.count)
    tally.rms = min(rms, LARGEST) if rms > SMALLEST else 0.0


@inline
def _log_normaliser(df: float) -> float:
    if df < _MANY_DF:
        return math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
    step = 1 / df
    square = step * step
    series = 1 / 4 - square * (1 / 24 - square * (1 / 20 - square * (17 / 112)))
    return -_LOG_ROOT_TAU - step * series


@inline
def set_component(component: Record, location: float, scale: float, df: float) -> None:
    """Give a component its location, scale and degrees of freedom."""
    component.location, component.scale = location, min(max(scale, SMALLEST), LARGEST)
    if component.df != df:
        component.df, component.log_normaliser = df, _log_normaliser(df)


@inline
def _log_density(component: Record, value: float) -> float:
    distance, df = abs(value - component.location), component.df
    standard, log_scale = distance / component.scale, math.log(component.scale)
    if df == math.inf:
        falloff = min(standard, HUGE_RATIO) ** 2
    elif standard < HUGE_RATIO:
        excess = standard * standard / df
        # log is twice as fast, and its rounding matters only when a large df multiplies it.
        falloff = (df + 1) * (math.log(1 + excess) if df < _MANY_DF else math.log1p(excess))
    else:
        falloff = (df + 1) * (2 * (math.log(distance) - log_scale) - math.log(df))
    return float(component.log_normaliser - log_scale - falloff / 2)


@kernel
def mixture_bits(components: Records, value: float) -> float:
    """`-log2` of the density of the mixture, whose weights sum to 1."""
    peak, total = -math.inf, 0.0
    for index in range(len(components)):
        component = components[index]
        if component.weight > 0:
            component.log_density = _log_density(component, value)
            peak = max(peak, component.log_density)
    for index in range(len(components)):
        component = components[index]
        if component.weight > 0:
            component.root_density = math.exp((component.log_density - peak) / 2)
            total += component.weight * component.root_density**2
    return -(peak + math.log(total)) / _LOG_2


@inline
def _robust_root(component: Record, value: float) -> float:
    """The root of a density with four degrees of freedom: `sqrt(c / scale) * q ** -1.25`."""
    per_scale = 1 / component.scale
    per_q = 4 / (4 + ((value - component.location) * per_scale) ** 2)
    return float(per_q * math.sqrt(_ROBUST_NORMALISER * per_scale * math.sqrt(per_q)))


@subroutine
def ensemble_bits(components: Records, value: float) -> float:
    """`mixture_bits` for many components, which sets no `log_density` for the robust ones."""
    peak, total = 0.0, 0.0
    for index in range(len(components)):
        component = components[index]
        if component.weight > 0:
            if component.df == ROBUST_DF:
                component.root_density = _robust_root(component, value)
            else:
                component.log_density = _log_density(component, value)
                component.root_density = math.exp(component.log_density / 2)
            peak = max(peak, component.root_density)
    if peak < _LEAST_ROOT:
        return mixture_bits(components, value)
    per_peak = 1 / peak
    for index in range(len(components)):
        component = components[index]
        if component.weight > 0:
            component.root_density *= per_peak
            total += component.weight * component.root_density**2
    return -(2 * math.log(peak) + math.log(total)) / _LOG_2
