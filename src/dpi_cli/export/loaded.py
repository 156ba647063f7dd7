"""What the check needs of an export that has been loaded."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

State = Float[np.ndarray, " state"]
Step = Callable[[Float[np.ndarray, " input"], State], tuple[Float[np.ndarray, " output"], State]]
"""From an observation, and zeros or the state that the last step gave, to the controls and the next state."""
