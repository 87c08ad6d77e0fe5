"""The plans that one network keeps, and the devices' memory that they take."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import count

from glowcfg.engine.runtime.hosting.devices import Device
from glowcfg.engine.runtime.plan import HostPlan


class DeviceHoldings:
    """A plan counts with its weights, and with its inputs and outputs at the largest sizes that are bound.

    Whoever changes it holds the machine's `provisioning` lock.
    """

    def __init__(self, network: str, devices: Iterable[Device]) -> None:
        self._network, self._devices = network, list(devices)
        self.plans: Collection[HostPlan] = ()
        self.clock = count(1)
        self._weight_bytes: tuple[Collection[HostPlan], Mapping[Device, int]] = ((), {})  # of those plans

    def has_room(self, plan: HostPlan, traffic: Mapping[Device, int]) -> bool:
        """Whether the plan would fit at these sizes, if the network's others made way."""
        return all(self._fits(each, plan.weight_bytes[each] + nbytes) for each, nbytes in traffic.items())

    def keep(
        self, plan: HostPlan, traffic: Mapping[Device, int], unwanted: Collection[HostPlan] = ()
    ) -> None:
        """Counts a plan that has room. Those that were used longest ago go, until the rest fit."""
        plan.last_used = next(self.clock)
        reserved = {each: max(nbytes, plan.reserved.get(each, 0)) for each, nbytes in traffic.items()}
        plans = self.plans
        if unwanted or plan not in plans:
            plans = [*(each for each in plans if each not in unwanted and each is not plan), plan]
        while not self._charge(plans, plan, reserved):
            oldest = min((each for each in plans if each is not plan), key=lambda each: each.last_used)
            plans = [each for each in plans if each is not oldest]
        self._replace(plans)
        plan.reserved = reserved  # last: until then, a run that finds the plan comes here again

    def shrink(self, plan: HostPlan, traffic: Mapping[Device, int]) -> None:
        """Counts a plan that is kept at smaller sizes."""
        plan.reserved = traffic
        self._charge(self.plans, plan, traffic)
        self._free_workspaces()

    def release(self) -> None:
        self._replace(())
        for device in self._devices:
            device.holdings.pop(self._network, None)

    def _replace(self, plans: Collection[HostPlan]) -> None:
        earlier, self.plans = self.plans, plans
        if dropped := [each for each in earlier if each not in plans]:
            self._weight_bytes = ((), {})
            for each in dropped:
                each.is_dropped = True
            self._free_workspaces()

    def _free_workspaces(self) -> None:
        """They may have grown for sizes that are gone."""
        for device in self._devices:
            device.processor.idle.clear()

    def _fits(self, device: Device, nbytes: int) -> bool:
        return nbytes <= device.memory - device.used + device.holdings.get(self._network, 0)

    def _charge(self, plans: Collection[HostPlan], changed: HostPlan, reserved: Mapping[Device, int]) -> bool:
        """Has the devices count the plans' memory, if it fits."""
        if self._weight_bytes[0] is not plans:
            self._weight_bytes = plans, {each: _shared_bytes(plans, each) for each in self._devices}
        needed = Counter(self._weight_bytes[1])
        for plan in plans:
            needed.update(reserved if plan is changed else plan.reserved)
        if not all(self._fits(device, nbytes) for device, nbytes in needed.items()):
            return False
        for device, nbytes in needed.items():
            device.holdings[self._network] = nbytes
        return True


def _shared_bytes(plans: Iterable[HostPlan], device: Device) -> int:
    held: Counter[tuple[Hashable, int]] = Counter()
    for plan in plans:
        held |= plan.weights.get(device, Counter())
    return sum(nbytes * copies for (_, nbytes), copies in held.items())
